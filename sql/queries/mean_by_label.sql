-- The mean vector of each label, in each feature set.
-- Needs:  the vectors of a corpus with labels, from probe features build
-- Set:    layer (default: each set's deepest), corpus, model, task, unit, split
select
    feature_set, model, corpus, site, unit, part, layer, task, label,
    count(*) as n, vector_mean(vector) as mean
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
order by all
