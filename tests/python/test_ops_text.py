"""Operators on strings: joining, cutting, matching, counting n-grams and hashing."""

import numpy as np
import pytest

import tiercel
from arrays import strings
from one_node import check, check_error, make_node_model, run

MICROSOFT = {"domain": "com.microsoft"}
TEXTS = ["The  quick, brown fox;", "", "a", "naïve Ελλάς; 東京 x,y", " ;, "]


def test_concat_broadcasts():
    a, b = strings([["a"], ["é"]]), strings("", "x", "y" * 40)
    check("StringConcat", [a, b], a + b)
    check("StringConcat", [np.array("p", object), np.array("q", object)], np.array("pq", object))
    check("StringConcat", [a, strings()], np.empty((1, 2, 0), object))


@pytest.mark.parametrize("delimiter", [None, "", " ", ", ", "東"])
@pytest.mark.parametrize("maxsplit", [None, 0, 2])
def test_split_is_like_pythons(delimiter, maxsplit):
    texts = [*TEXTS, "\ta\nb\u3000c\u00a0d "]
    rows = [
        (text if delimiter else text.strip()).split(
            delimiter or None, -1 if maxsplit is None else maxsplit
        )
        for text in texts
    ]
    width = max(map(len, rows))
    pieces = strings(*[row + [""] * (width - len(row)) for row in rows]).reshape(2, 3, width)
    counts = np.array([len(row) for row in rows]).reshape(2, 3)
    x = strings(*texts).reshape(2, 3)
    check("StringSplit", [x], [pieces, counts], delimiter=delimiter, maxsplit=maxsplit)


def test_normalizer_changes_case_beyond_ascii():
    x = strings("ÉCOLE", "", "Straße", "Ωμέγα@[`{", "école")
    upper = strings("", "STRAßE", "ΩΜΈΓΑ@[`{")
    check("StringNormalizer", [x], upper, case_change_action="UPPER", stopwords=["éCole"])
    attributes = {"case_change_action": "LOWER", "is_case_sensitive": 1, "locale": "tr_TR"}
    lower = strings(["école", "", "straße", "ωμέγα@[`{"])
    check("StringNormalizer", [x[None]], lower, stopwords=["école"], **attributes)
    check("StringNormalizer", [strings()], strings(""))
    check_error("StringNormalizer", [strings(["a"], ["b"])], r"\[1, count\], found \[2, 1\]")


def test_bytes_that_are_not_utf8_pass_through_or_are_refused():
    model = make_node_model("StringNormalizer", [strings("")], case_change_action="UPPER")
    model.graph.node[0].output[0] = "upper"
    matcher = make_node_model("RegexFullMatch", [strings("")], pattern=r"A\C\CB\C").graph.node[0]
    matcher.input[0] = "upper"
    model.graph.node.append(matcher)
    broken = strings(b"a\xff\xc3b\xe2")
    assert run(model, {"x0": broken})[0].tolist() == [True]
    model = make_node_model("Tokenizer", [strings("")], tokenexp=".", **MICROSOFT)
    with pytest.raises(tiercel.Error, match="expected UTF-8, found the byte 0xff at offset 1"):
        run(model, {"x0": broken})


def test_full_match(capfd):
    x = strings(["ab", "abc"], ["", "東京"])
    check("RegexFullMatch", [x], np.array([[True, False], [False, True]]), pattern=r"a|\pL{2}")
    check_error("RegexFullMatch", [x], "RE2's syntax", pattern="(?<=a)b")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 1},
        {"tokenexp": r"\pL|\pL\pL\pL", "mincharnum": 2},
        {"tokenexp": r"\b[a-z]*", "mincharnum": 1},
        {"tokenexp": r"\w+", "mincharnum": 3},
        {"tokenexp": "nothing", "mincharnum": 1},
        {"tokenexp": ".", "mincharnum": 1},
        {"separators": [""], "mincharnum": 1},
        {"separators": [" ", "[,;]"], "mincharnum": 1},
        {"separators": [";", " +"], "mincharnum": 3},
    ],
)
def test_tokenizer(mark, attributes):
    for x in (strings(*TEXTS), strings(*TEXTS[:4]).reshape(2, 2)):
        check("Tokenizer", [x], "onnxruntime", mark=mark, pad_value="#", **attributes, **MICROSOFT)


def ngram_attributes(words):
    """A pool of some n-grams of one to three of the numbers below 4."""
    rng = np.random.default_rng(0)
    pool, starts, count = [], [], 0
    for length in (1, 2, 3):
        starts.append(len(pool))
        ngrams = np.unique(rng.integers(4, size=(4 * length, length)), axis=0)
        pool += [words(number) for number in ngrams.ravel().tolist()]
        count += len(ngrams)
    return {
        "pool_strings" if words is str else "pool_int64s": pool,
        "ngram_counts": starts,
        "ngram_indexes": list(range(count)),
        "weights": rng.uniform(-2, 2, count).tolist(),
    }


@pytest.mark.parametrize(("mode", "dtype"), [("TF", np.int32), ("IDF", np.int64), ("TFIDF", str)])
@pytest.mark.parametrize("lengths", [(1, 1), (1, 3), (2, 2), (3, 3)])
@pytest.mark.parametrize("skips", [0, 2, 50])
def test_ngrams_are_counted(mode, dtype, lengths, skips):
    x = np.random.default_rng(1).integers(5, size=(3, 30)).astype(dtype)
    attributes = ngram_attributes(str if dtype is str else int)
    attributes |= {"min_gram_length": lengths[0], "max_gram_length": lengths[1]}
    check("TfIdfVectorizer", [x], "onnxruntime", mode=mode, max_skip_count=skips, **attributes)


UNIGRAMS = {
    "mode": "TFIDF",
    "min_gram_length": 1,
    "max_gram_length": 1,
    "max_skip_count": 2**63 - 1,
    "pool_int64s": [1, 2],
    "ngram_counts": [0],
    "ngram_indexes": [2, 0],
    "weights": [10.0, 100.0],
}


def test_a_weight_belongs_to_its_ngram_and_not_to_a_column():
    check("TfIdfVectorizer", [np.array([1, 2, 2])], np.array([200, 0, 10], np.float32), **UNIGRAMS)
    empty = np.zeros((2, 0), np.int64)
    check("TfIdfVectorizer", [empty], np.zeros((2, 3), np.float32), **UNIGRAMS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ngram_counts": [0, 1]}, "whole 2-grams"),
        ({"ngram_counts": [0, 4]}, "from 0 to 4"),
        ({"ngram_indexes": [0]}, "found only 1"),
        ({"ngram_indexes": [0, -1]}, "found -1"),
        ({"pool_int64s": [1, 1]}, "twice"),
        ({"weights": [1.0]}, "expected 2 weights, found 1"),
        ({"min_gram_length": 2}, "found 2 and 1"),
    ],
)
def test_bad_pools_are_refused(change, message):
    check_error("TfIdfVectorizer", [np.array([1])], message, **UNIGRAMS | change)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.float32, np.float64, str])
@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(dtype, positive):
    x = strings(*TEXTS, "ab", "abc") if dtype is str else np.array([[0, 3, 2**31 - 1]], dtype)
    check("MurmurHash3", [x], "onnxruntime", positive=positive, seed=42, **MICROSOFT)
