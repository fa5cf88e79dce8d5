-- The sentences that excite one neuron most, in each feature set.
-- Needs:  stored vectors, from probe features build
-- Set:    neuron (from 1; default 1), layer (default: each set's deepest), corpus, model, site,
--         unit, count (default 10)
with excited as (
    select
        feature_set, model, corpus, site, unit, layer, sentence_id, word_id,
        vector[coalesce(getvariable('neuron')::integer, 1)] as activation
    from activations
    where site in ('hidden', 'ff', 'neuron', 'head', 'pooler')
        and corpus = coalesce(getvariable('corpus'), corpus)
        and model = coalesce(getvariable('model'), model)
        and site = coalesce(getvariable('site'), site)
        and unit = coalesce(getvariable('unit'), unit)
        and (getvariable('layer') is null or layer = getvariable('layer')::integer)
    qualify layer is not distinct from max(layer) over (partition by feature_set)
)
select
    model, corpus, site, unit, layer, sentence_id, form,
    coalesce(activation, error('The vectors have no such neuron.')) as activation, text
from excited
join sentences using (corpus, sentence_id)
left join words using (corpus, sentence_id, word_id)
qualify row_number() over (partition by feature_set, model, corpus order by excited.activation desc)
    <= coalesce(getvariable('count')::integer, 10)
order by feature_set, model, corpus, activation desc
