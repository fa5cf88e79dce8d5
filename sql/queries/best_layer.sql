-- Each run's best layer, as chosen on validation data, with the test score of that choice.
-- With --folds, each fold is scored at its own best layer.
select
    chosen.probe, chosen.model, chosen.corpus, chosen.task, chosen.value::integer as layer,
    best_head.value::integer as head, score.metric[6:] as metric, score.scheme,
    score.value, score.low, score.high, score.n, chosen.run_id, score.test_corpus
from results as chosen
join results as score
    on score.run_id = chosen.run_id and score.task is not distinct from chosen.task
left join results as best_head on best_head.run_id = chosen.run_id and best_head.metric = 'best_head'
where chosen.metric = 'best_layer' and starts_with(score.metric, 'best_')
    and score.metric not in ('best_layer', 'best_head')
    and score.top is null  -- fewer neurons have their own best layers
order by chosen.probe, chosen.run_id, chosen.task, score.metric, score.test_corpus
