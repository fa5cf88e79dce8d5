-- Arithmetic on vectors. Sums are taken in double precision, and results are FLOAT[], as vectors are.
-- A lambda's variables end in _, so that they hide none of the caller's columns.

create or replace macro stored.same_width(name, a, b) as
    if(a <> b, error(format(
        '{} got vectors of different width: {} and {}. Keep to one model, site and unit.', name, a, b
    )), true);

create or replace macro vector_add(a, b) as
    if(stored.same_width('vector_add', len(a), len(b)) and a is not null and b is not null,
        list_transform(list_zip(a, b), lambda pair_: (pair_[1]::double + pair_[2])::float), null);

create or replace macro vector_subtract(a, b) as
    if(stored.same_width('vector_subtract', len(a), len(b)) and a is not null and b is not null,
        list_transform(list_zip(a, b), lambda pair_: (pair_[1]::double - pair_[2])::float), null);

create or replace macro vector_scale(a, factor) as
    if(factor is not null and a is not null,
        -- Zipped in, since a lambda may hold no subquery.
        list_transform(
            list_zip(a, list_resize([]::double[], len(a), factor)),
            lambda pair_: (pair_[1]::double * pair_[2])::float
        ), null);

-- An aggregate. Like avg, it passes over nulls.
create or replace macro vector_mean(a) as
    if(stored.same_width('vector_mean', min(len(a)), max(len(a))),
        list_transform(
            range(1, max(len(a)) + 1),
            lambda neuron_: list_avg(list_transform(list(a), lambda vector_: vector_[neuron_]))::float
        ), null);
