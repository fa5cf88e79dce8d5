-- The columns of the views over vectors and runs, so that each has them before anything is stored.
-- Those of a corpus's own tables come from features/corpora/tables.py.

-- One row per cell of a user's table: `name` is its column, and `value` what it holds, as text.
create table stored.cells (corpus varchar, sentence_id bigint, name varchar, value varchar);

-- One row per feature set and corpus. `rows` counts the vectors of its fullest layer.
create table stored.feature_sets (
    feature_set varchar, model varchar, revision varchar, variant varchar, untrained_seed bigint,
    corpus varchar, site varchar, unit varchar, pooling varchar, "precision" varchar, storage varchar,
    dim integer, "rows" bigint, layers integer[], shards bigint, damaged_shards bigint, bytes bigint,
    feed varchar, template varchar, chat boolean, system varchar, bos boolean, long varchar,
    drop_outliers boolean, edit varchar, recipe varchar, quantization varchar,
    chat_template_kwargs varchar
);

-- One row per vector. `layer` is null at the sites pooler, input and logits.
-- `token` is the string of `token_id`, with any space before it.
create table stored.activations (
    feature_set varchar, model varchar, revision varchar, variant varchar, untrained_seed bigint,
    corpus varchar, site varchar, unit varchar, pooling varchar, "precision" varchar, storage varchar,
    dim integer, layer integer, sentence_id bigint, example_id bigint, word_id integer, part varchar,
    head integer, position integer, token_id integer, vector float[], token varchar
);

-- One row per scored token and layer, in nats; the last layer is the model's own prediction.
-- `boundary` is what the correction for word boundaries adds to `log_probability`.
create table stored.token_scores (
    feature_set varchar, model varchar, variant varchar, corpus varchar, layer integer,
    sentence_id bigint, word_id integer, position integer, token_id integer,
    log_probability float, boundary float, top_token_id integer, top_log_probability float,
    token varchar
);

-- Each view from here on begins with the columns run_id, probe, model and corpus.

-- One row per run of a probe. `time` is its start, in UTC.
create table stored.runs (
    options json, "time" timestamp, seconds double, revision varchar, corpus_hash varchar,
    feature_sets varchar[], notices varchar[], parent varchar, name varchar, finding varchar
);

-- One row per metric, layer and slice. A slice is null on the row that covers everything.
create table stored.results (
    metric varchar, layer integer, value double, low double, high double, n bigint,
    attractors bigint, task varchar, scheme varchar, site varchar, pc bigint, head bigint,
    relation varchar, direction varchar, other_layer bigint, test_corpus varchar, phenomenon varchar,
    position bigint, neuron bigint, top bigint
);

-- One row per tested example and layer; with several seeds of the MLP, one per seed.
-- `at_best_layer` marks the rows that the run's best score counts, and `flagged` those above the threshold of --fpr.
-- `score` speaks for --positive; or else for the second of two labels, in their order as text; or else for the predicted one.
create table stored.predictions (
    layer integer, example_id bigint, label varchar, predicted varchar, task varchar,
    sentence_id bigint, word_id integer, "group" varchar, attractors integer, seed bigint,
    at_best_layer boolean, score double, test_corpus varchar, fold integer, second_word_id integer,
    flagged boolean
);

-- One row per token of the model's input, from `probe apply --unit subword`. A text's tokens add up to that input.
-- `role` is its message's, and null in a template's markers. Only the tokens of the text have a `word_id`.
create table stored.token_predictions (
    layer integer, sentence_id bigint, position integer, token varchar, role varchar, word_id integer,
    score double, predicted varchar
);

-- One row per label and layer of a linear probe, in the model's own coordinates. The label with the
-- greatest `list_dot_product(vector, weights) + bias` is predicted. A regression has one row, without a label.
create table stored.probe_weights (
    task varchar, feature_set varchar, site varchar, unit varchar, layer integer, label varchar,
    weights float[], bias double
);

-- One row per minimal pair, in nats. `layer` is null for the model's own scores; --lens adds a
-- row per layer. `sentence_id` is null where the good sentence is none of the corpus's sentences.
create table stored.pair_scores (
    layer integer, pair_id bigint, task varchar, phenomenon varchar, sentence_id bigint,
    good varchar, bad varchar, good_score double, bad_score double
);

-- One row per word, in nats. `layer` is null for the model's own; --lens adds a row per layer.
-- `plain_surprisal` is the sum over the word's `tokens`, without the correction for boundaries.
create table stored.surprisals (
    layer integer, sentence_id bigint, word_id integer, form varchar, surprisal double,
    plain_surprisal double, tokens integer
);

-- One row per span, layer and k-means seed of a spans run.
create table stored.clusters (
    example_id bigint, sentence_id bigint, label varchar, layer integer, seed bigint, cluster integer
);

-- One row per test sentence and layer of a structural run.
create table stored.tree_scores (sentence_id bigint, layer integer, arcs bigint, found_arcs bigint);

-- One row per word of a tree that `attention --sentence` induced. `head` is the attention head;
-- `parent` is the word_id of the word's parent, or 0 for the root.
create table stored.arcs (
    layer integer, head bigint, word_id integer, form varchar, parent integer, attention double
);

-- One row per test sentence, layer and role scheme of a tpdn run. Errors are means over dimensions
-- and seeds; `baseline_error` is that of predicting the training mean.
create table stored.tpdn_errors (
    fit varchar, layer integer, scheme varchar, sentence_id bigint, squared_error double,
    baseline_error double
);

-- One row per vector and principal component of a pca run. `squared_norm` is that of the centred
-- vector: the sum of all its squared scores.
create table stored.component_scores (
    site varchar, unit varchar, layer integer, sentence_id bigint, word_id integer,
    example_id bigint, pc bigint, score double, squared_norm double
);

-- One row per scored item and layer of an erase run, in nats: by how much the model prefers a verb's right
-- form or, with --label, its loss on a word. `control` is the mean over erasers of shuffled labels.
create table stored.erasures (
    layer integer, sentence_id bigint, word_id integer, example_id bigint, label varchar,
    untouched double, erased double, control double
);

-- One row per item, layer and position (or role) of a patch run, in nats. `gap` is how far the contrast moves the
-- answers' log-odds, and `recovered` how far the patch does: recovery is sum(recovered) / sum(gap).
create table stored.patches (
    layer integer, position integer, role varchar, line bigint, text varchar, contrast varchar,
    recovered double, gap double, head bigint, neuron bigint, name varchar
);

-- One row per head or neuron of a patch run: its recovery as attribution estimates it.
-- `layer`, `head` and `neuron` count from 1; `name` counts from 0, as papers do.
create table stored.attributions (
    layer integer, head bigint, neuron bigint, name varchar, attribution double
);

-- The neurons of each layer's sparse probe, the best first: one row per neuron and class. `mean` is
-- over all of the run's examples of that class. `name` counts from 0, as papers do.
create table stored.neurons (
    layer integer, rank bigint, neuron bigint, name varchar, label varchar, mean double
);

-- One row per claim of a paper that a reproduction decided.
create table stored.claims (
    claim varchar, verdict varchar, evidence varchar, rule varchar, comparable boolean, basis varchar,
    paper varchar
);
