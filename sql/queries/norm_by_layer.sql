-- The mean and spread of the vectors' length at each layer of each feature set.
-- Needs:  stored vectors, from probe features build
-- Set:    corpus, model
with norms as (
    select
        model, corpus, site, unit, variant, feature_set, layer,
        sqrt(list_dot_product(vector, vector)) as norm
    from activations
    where site in ('hidden', 'ff', 'neuron', 'head')
        and corpus = coalesce(getvariable('corpus'), corpus)
        and model = coalesce(getvariable('model'), model)
)
select * exclude (norm), avg(norm) as mean_norm, stddev(norm) as deviation, count(*) as vectors
from norms
group by all
order by all
