import random
import unicodedata

import pytest

from shoal.errors import ShoalError
from shoal.runs import Query
from shoal.sdk.app import LANGUAGES
from shoal.search import Spec


def bodies(*texts):
    return {str(n): {"body": text} for n, text in enumerate(texts)}


def test_all_words_must_match_in_any_field(holding):
    notes = holding(
        {
            "both": {"title": "Red", "body": "a fish"},
            "list": {"title": None, "body": ["fish", "red"]},
            "one": {"title": "red", "other": "fish"},
        }
    )
    assert notes.keys("fish, RED!") == ["both", "list"]
    assert notes.keys("red OR fish") == []


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("Café", "cafe"),
        (unicodedata.normalize("NFD", "résumés"), "RÉSUMÉS"),
        ("Οδός", "ΟΔΟΣ"),
        ("Ёлка", "елка"),
        ("Ｓｈｏａｌ２", "shoal2"),
        ("Straße", "STRASSE"),
        ("İstanbul", "istanbul"),
        ("Łódź", "lodz"),
        ("ﬁsh", "fish"),
        ("hy\u00adphen", "hyphen"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("हिन्दी", "हिन्दी"),
        ("한국어", unicodedata.normalize("NFD", "한국어")),
    ],
)
def test_case_accents_and_variant_forms_do_not_matter(holding, written, typed):
    notes = holding(bodies(f"a {written} b", typed, "other"))
    assert notes.keys(typed) == notes.keys(written) == notes.keys(typed, syntax=True) == ["0", "1"]
    assert f"a <b>{written}</b> b" in [hit.snippet for hit in notes.search(typed)]


def test_marks_that_spell_another_word_are_kept(holding):
    notes = holding(bodies("かき", "かぎ", "काम", "कम"))
    assert notes.keys("かき", partial=True) == ["0"]
    assert notes.keys("कम") == ["3"]


def test_a_run_of_chinese_or_japanese_is_a_phrase(holding):
    notes = holding(bodies("私は東京でPythonを使う", "京都の東", ["東", "京"]))
    assert notes.keys("東京") == notes.keys("python東京") == ["0"]
    assert notes.keys("東 京") == ["0", "1", "2"]
    assert notes.search("東京 python")[0].snippet == "私は<b>東京</b>で<b>Python</b>を使う"


@pytest.mark.parametrize(
    ("language", "written", "typed"),
    [
        ("english", "Running", "runs"),
        ("english", "dying", "died"),
        ("russian", "красная", "красный"),
        ("spanish", "informaciones", "información"),
        ("spanish", "información", "informacion"),
        ("german", "Häuser", "haus"),
        ("arabic", "الكتاب", "كتاب"),
    ],
)
def test_a_language_stems(holding, language, written, typed):
    notes = holding(bodies(written, "other"), Spec(["body"], [], language))
    for syntax in (False, True):
        assert [hit.snippet for hit in notes.search(typed, syntax=syntax)] == [f"<b>{written}</b>"]


def test_every_listed_language_works(notes):
    notes.write(bodies("x ͺ ⑴ ـ 東京"))
    for language in LANGUAGES:
        notes.spec = Spec(["body"], [], language)
        notes.restart()
        assert notes.keys("x ͺ ⑴ ـ 東京") == ["0"]


def test_only_the_last_word_may_be_unfinished(holding):
    notes = holding(bodies("running shoes", "runs"), Spec(["body"], [], "english"))
    assert notes.keys("shoe runni") == notes.keys("runni shoe", partial=True) == []
    assert notes.keys("running", partial=True) == ["0", "1"]
    assert notes.search("shoe runni", partial=True)[0].snippet == "<b>running</b> <b>shoes</b>"


def test_a_prefix_misses_nothing_however_many_terms_share_it(notes):
    notes.write(bodies(*(" ".join(f"x w{n}n{m}" for m in range(20)) for n in range(1000))))
    assert len(notes.keys("w", partial=True)) == 1000
    assert len(notes.keys('"x w1"*', syntax=True)) == 111
    with pytest.raises(ShoalError, match=r"SEARCH_REFUSED.*too many words"):
        notes.keys('"x w"*', syntax=True)


def test_where_compares_as_json_does(holding):
    rooms = {"int": 1, "float": 1.0, "true": True, "text": "1", "null": None, "list": [2, "a b"]}
    notes = holding({key: {"body": "x", "room": room} for key, room in rooms.items()})
    for values, keys in [
        ([1], ["float", "int"]),
        ([True], ["true"]),
        (["1", None], ["null", "text"]),
        ([2.0], ["list"]),
        (["a"], []),
        ([], []),
    ]:
        assert notes.keys("x", where={"room": values}) == keys


def test_where_filters_before_the_limit(holding):
    notes = holding(bodies(*["x x"] * 50) | {"last": {"body": "x y z", "room": "a"}})
    assert notes.keys("x", limit=1, where={"room": ["a"]}) == ["last"]


def test_an_entity_may_be_a_string(holding):
    assert holding({"a": "red fish", "b": "blue"}, Spec([""])).keys("fish") == ["a"]


def test_huge_keys_and_words_are_found_and_deleted(holding):
    key = "k" * 100_000
    notes = holding({key: {"body": "w" * 100_000 + " end"}})
    assert notes.keys("www", partial=True) == notes.keys("w" * 300 + " end") == [key]
    notes.keep_up()
    notes.write({key: None})
    assert notes.keys("end", syntax=True) == []


def test_a_recent_entity_ranks_as_it_will_in_the_checkpoint(notes):
    notes.write(bodies(*(f"fish {'pad ' * n}" for n in range(30)), *["other words"] * 200))
    notes.search("fish")
    notes.write({"new": {"body": "fish fish " + "pad " * 12}})
    before = notes.search("fish", limit=40)
    notes.keep_up()
    notes.restart()
    after = notes.search("fish", limit=40)
    assert [hit.key for hit in before] == [hit.key for hit in after]
    assert [hit.score for hit in before] == pytest.approx([hit.score for hit in after], rel=0.05)


def test_pages_of_ties_neither_repeat_nor_skip_across_a_checkpoint(notes):
    for batch in range(3):
        notes.write({f"{batch}-{n}": {"body": "same"} for n in range(140)})
        notes.search("same")
    notes.write({f"1-{n}": {"body": "same"} for n in range(50)})
    seen = []
    for offset in range(0, 430, 7):
        seen += [hit.key for hit in notes.search("same", limit=7, offset=offset)]
        notes.keep_up()
    assert sorted(seen) == sorted(notes.store.rows)


def test_snippets_escape_the_text(holding):
    notes = holding(bodies('<script>alert("b")</script> & <b>amp'))
    assert notes.search("amp b")[0].snippet == (
        "&lt;script&gt;alert(&quot;<b>b</b>&quot;)&lt;/script&gt; &amp; &lt;<b>b</b>&gt;<b>amp</b>"
    )


@pytest.mark.parametrize("filler", ["pineedle ", "naïve ", "“so” ", "京都。"])
@pytest.mark.parametrize("repeats", [113, 114, 50_000])
def test_a_snippet_is_a_short_piece_around_the_match(notes, filler, repeats):
    notes.write({"a": {"title": "no", "body": f"{filler * repeats}Needle {filler * 100}"}})
    snippet = notes.search("needle")[0].snippet
    assert snippet.count("<b>") == 1 and f"{filler}<b>Needle</b> {filler}" in snippet
    assert snippet[0] == snippet[-1] == "…" and len(snippet) < 180


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("red fish", "ab"),
        ("BLUÉ OR cat", "bc"),
        ('"red fish"', "a"),
        ('"red fish"~1', "ab"),
        ('"red fi"*', "a"),
        ("fis*", "ab"),
        ("title:red", "c"),
        ("red -blue", "ac"),
        ("red AND NOT fish", "c"),
        ("body:(cat OR blue)^2", "bc"),
        ("body: IN [cat blue]", "bc"),
        ("*", "abc"),
        ("- *", ""),
    ],
)
def test_syntax_reads_a_tantivy_query(holding, text, keys):
    notes = holding(
        {
            "a": {"body": "red fish"},
            "b": {"body": "red blue fish"},
            "c": {"title": "Red", "body": "cat"},
        }
    )
    assert notes.keys(text, syntax=True) == list(keys)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"text": f"{field}:a", "syntax": True}, "search fields: it has 'title', 'body'")
            for field in ("key", "key_hash", "where", "terms0", "room", "a")
        ),
        ({"text": '"', "syntax": True}, "not a valid query"),
        ({"text": "body:[a TO b]", "syntax": True}, "no range queries"),
        ({"text": "/a.*/", "syntax": True}, "no regex queries"),
        ({"text": "(" * 500 + "a" + ")" * 500, "syntax": True}, "groups"),
        ({"text": "a^" + "9" * 50, "syntax": True}, "boosts"),
        ({"syntax": True, "partial": True}, "exclude each other"),
        ({"text": "a" * 1025}, "1024 characters"),
        ({"where": {"body": ["a"]}}, "index fields: it has 'room'"),
        ({"where": {"room": [{}]}}, "only strings"),
        ({"where": {"room": list(range(1025))}}, "1024 values"),
        ({"collection": "other"}, "can't be searched"),
    ],
)
def test_a_bad_query_is_refused_before_any_indexing(notes, options, message):
    with pytest.raises(ShoalError, match=f"SEARCH_REFUSED.*{message}"):
        notes.indexes.search(Query(**{"collection": "notes", "text": "a", **options}), notes.store)
    assert notes.status.position is None


@pytest.mark.parametrize("syntax", [False, True])
def test_no_words_or_no_limit_give_no_hits(holding, syntax):
    notes = holding(bodies("a b"))
    assert notes.keys("a", syntax=syntax) == ["0"]
    for text, limit in [("", 10), ("  ", 10), ("...", 10), ("- *", 10), ("a", 0)]:
        assert notes.search(text, limit=limit, syntax=syntax) == []


def test_any_text_gives_hits_or_a_refusal(notes):
    notes.write(bodies("a b 東京 a", "b"))
    pieces = [*"ab東\"'()[]{}*+-:^~/\\<>  \0", " AND ", " OR ", "NOT ", " IN ", "body:", "2", "0"]
    rng = random.Random(1)
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
        notes.search(text, partial=True)
        try:
            notes.search(text, syntax=True)
        except ShoalError as error:
            assert error.code == "SEARCH_REFUSED", text
    assert notes.status.rebuilds == 1
