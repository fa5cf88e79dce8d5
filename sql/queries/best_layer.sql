-- Each run's best layer, as chosen on validation data, with that layer's test score.
select
    chosen.probe, chosen.model, chosen.corpus, chosen.task, chosen.value::integer as layer,
    score.metric[6:] as metric, score.value, score.low, score.high, score.n, chosen.run_id
from results as chosen
join results as score
    on score.run_id = chosen.run_id and score.task is not distinct from chosen.task
where chosen.metric = 'best_layer' and starts_with(score.metric, 'best_')
    and score.metric <> 'best_layer'
order by chosen.probe, chosen.run_id, chosen.task
