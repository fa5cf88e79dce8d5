import pytest
from hypothesis import given
from hypothesis import strategies as st

from features.corpora.trees import (
    MAX_DEPTH,
    Tree,
    TreeError,
    binary_paths,
    parse_binary,
    parse_tree,
    unescape,
)


def test_a_treebank_tree_loses_its_outer_bracket_and_empty_elements():
    tree = parse_tree("( (S (NP-SBJ (-NONE- *))\n (VP (VB Add) (NP (CD 1\\/2) (-RRB- -RRB-)))) )")
    assert tree.words() == [("Add", "VB"), ("1/2", "CD"), (")", "-RRB-")]
    assert str(tree) == "(S (VP (VB Add) (NP (CD 1/2) (-RRB- -RRB-))))"


@given(st.lists(st.text("ab ()[/-", min_size=1), min_size=1, max_size=4))
def test_a_written_tree_is_read_back(forms):
    tree = Tree("S", tuple(Tree("X", form=form) for form in forms))
    assert parse_tree(str(tree)) == tree


@pytest.mark.parametrize(
    ("token", "form"),
    [("``", '"'), ("''", '"'), ("-LSB-", "["), ("f-LRB-x-RRB-", "f(x)"), ("'s", "'s")],
)
def test_escapes_are_undone(token, form):
    assert unescape(token) == form


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(S (NN cat)", "1 '.' never closed"),
        ("(S (NN cat)))", "closes nothing"),
        ("(NN cat) (NN dog)", "outside the tree"),
        ("  ", "empty"),
        ("cat", "starts with"),
        ("(NP the cat)", "'the' has no tag"),
        ("(S (NN))", "both a tag and a word"),
        ("(S ((NN cat)))", "no label"),
        ("()", "no label"),
        ("(S (-NONE- *))", "no words"),
        ("(S " * 5000 + "x" + ")" * 5000, f"more than {MAX_DEPTH} deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_tree_says_what_is_wrong(text, message):
    with pytest.raises(TreeError, match=message):
        parse_tree(text)


def test_the_deepest_tree_allowed_can_be_used():
    text = "(S " * MAX_DEPTH + "x" + ")" * MAX_DEPTH
    tree = parse_tree(text)
    assert (str(tree), tree.words(), binary_paths(tree)) == (text, [("x", "S")], [""])
    assert tree == parse_tree(text)
    assert len(tree.spans()) == MAX_DEPTH


def test_spans_count_words_from_one():
    tree = parse_tree("(S (NP (DT a) (NN cat)) (VB ran))")
    assert [(node.label, first, last) for node, first, last in tree.spans()] == [
        ("S", 1, 3),
        ("NP", 1, 2),
        ("DT", 1, 1),
        ("NN", 2, 2),
        ("VB", 3, 3),
    ]


def test_wide_nodes_branch_right_and_unary_nodes_vanish():
    tree = parse_tree("(ROOT (S (NP (DT a) (JJ red) (NN cat)) (VP (VB ran)) (. .)))")
    assert binary_paths(tree) == ["LL", "LRL", "LRR", "RL", "RR"]


def test_unlabelled_parses():
    tree = parse_binary("( ( A cat ) ( ran -RRB- ) )")
    assert [form for form, _ in tree.words()] == ["A", "cat", "ran", ")"]
    assert binary_paths(parse_tree(str(tree))) == ["LL", "LR", "RL", "RR"]
    assert parse_binary("Cats").words() == [("Cats", "X")]
    with pytest.raises(TreeError, match="empty"):
        parse_binary("( a ( ) )")
