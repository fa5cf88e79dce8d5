-- Every stored vector's score on a probe, in each corpus that was read as the probe's own was.
-- Needs:  a linear probe of single vectors, from probe run classify
-- Set:    run_id (default: the latest with a probe), layer (default: its best), label (default: the
--         last in order), task, corpus
with chosen as (
    select probe_weights.*
    from probe_weights
    join runs using (run_id)
    join results as best on best.run_id = runs.run_id and best.metric = 'best_layer'
        and coalesce(best.task, probe_weights.task) = probe_weights.task
    where runs.run_id = coalesce(getvariable('run_id'), runs.run_id)
        and probe_weights.layer is not distinct from coalesce(getvariable('layer')::integer, best.value)
        and probe_weights.label is not distinct from coalesce(getvariable('label'), probe_weights.label)
        and probe_weights.task = coalesce(getvariable('task'), probe_weights.task)
    order by runs.time desc, probe_weights.task, probe_weights.label desc
    limit 1
),
alike as (
    select distinct other.feature_set, chosen.* exclude (feature_set)
    from chosen
    join feature_sets as own using (feature_set)
    join feature_sets as other using (recipe, feed)
    where len(weights) = own.dim
)
select
    run_id, vectors.corpus, vectors.layer, sentence_id, word_id, form, alike.label as towards,
    list_dot_product(vector, weights) + bias as score,
    any_value(vectors.label) filter (vectors.task = alike.task) as label, text
from labelled_activations as vectors
join alike on alike.feature_set = vectors.feature_set and alike.layer is not distinct from vectors.layer
where vectors.corpus = coalesce(getvariable('corpus'), vectors.corpus)
group by all
order by vectors.corpus, score desc, sentence_id, word_id
