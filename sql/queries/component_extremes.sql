-- The sentences at both ends of a principal component, with repeated ones folded.
-- Needs:  a run of probe run pca
-- Set:    run_id (default: the latest pca run), pc (default 1), site, unit, layer,
--         count (default 5)
with scored as (
    select
        site, unit, layer, pc, text, word_id, form,
        min(sentence_id) as sentence_id, avg(score) as score, count(distinct sentence_id) as repeats
    from component_scores
    join sentences using (corpus, sentence_id)
    left join words using (corpus, sentence_id, word_id)
    where run_id = coalesce(
            getvariable('run_id'), (select arg_max(run_id, time) from runs where probe = 'pca')
        )
        and pc = coalesce(getvariable('pc')::integer, 1)
        and site = coalesce(getvariable('site'), site)
        and unit = coalesce(getvariable('unit'), unit)
        and (getvariable('layer') is null or layer = getvariable('layer')::integer)
    group by all
)
select
    site, unit, layer, pc, if(score < 0, 'low', 'high') as side, score,
    sentence_id, repeats, form, text
from scored
qualify row_number() over (partition by site, unit, layer, side order by abs(score) desc, sentence_id)
    <= coalesce(getvariable('count')::integer, 5)
order by site, unit, layer, score
