-- The direction from one label's mean vector to another's, for each pair of a task's labels.
-- Needs:  the vectors of a corpus with labels, from probe features build
-- Set:    label and other (default: each pair once), layer (default: each set's deepest), corpus,
--         model, task, unit, split
with means as (
    select feature_set, model, corpus, site, unit, part, layer, task, label, vector_mean(vector) as mean
    from labelled_activations
    join (select feature_set, corpus, list_max(layers) as deepest from feature_sets) using (feature_set, corpus)
    where label is not null and site in ('hidden', 'ff', 'neuron', 'head')
        and layer = coalesce(getvariable('layer')::integer, deepest)
        and corpus = coalesce(getvariable('corpus'), corpus)
        and model = coalesce(getvariable('model'), model)
        and task = coalesce(getvariable('task'), task)
        and unit = coalesce(getvariable('unit'), unit)
        and split = coalesce(getvariable('split'), split)
    group by all
)
select
    one.* exclude (mean), other.label as other, list_distance(one.mean, other.mean) as distance,
    vector_subtract(one.mean, other.mean) as direction
from means as one
join means as other using (feature_set, model, corpus, layer, task)
where one.part is not distinct from other.part and one.label <> other.label
    and one.label = coalesce(getvariable('label'), one.label)
    and other.label = coalesce(getvariable('other'), other.label)
    and (one.label > other.label or coalesce(getvariable('label'), getvariable('other')) is not null)
order by all
