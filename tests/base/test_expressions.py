import tracemalloc

import pytest
from jinja2 import Environment

from rulings.base.expressions import ExpressionError, Sandbox, evaluate, meter, references, render, sieve

NAMES = {"feed": {"items": [{"n": 1}, {"n": 2}], "title": "<b>"}, "none": None, "digits": "007"}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ feed.items }}", [{"n": 1}, {"n": 2}]),
        ("{{ feed.items | map(attribute='n') }}\n", [1, 2]),
        ("{{ digits }}", "007"),
        ("{{ 1 }}{{ 2 }}", "12"),
        ("{{ {'a': {'b': 1}} }}", {"a": {"b": 1}}),
        ("Got {{ feed.items[0] }} and {{ none }}", 'Got {"n": 1} and null'),
        ("{{ feed.title | tojson }}", '"<b>"'),
        ("{{ feed.missing | default('x') }}", "x"),
        ("{{ [feed.values is defined, feed.keys | default(3), feed.keys() | first] }}", [False, 3, "items"]),
        ("{% for item in feed.items %}{{ item.n }}{{ ', ' if not loop.last }}{% endfor %}", "1, 2"),
        ({"deep": ["{{ 1 + 1 }}", 3]}, {"deep": [2, 3]}),
    ],
)
def test_a_template_gives(template, value):
    assert render(template, NAMES) == value


@pytest.mark.parametrize(
    "template",
    [
        "{{ missing }}",
        "{{ [feed.missing] }}",
        "a {{ {'b': feed.missing} }}",
        "{{ feed.values }}",
        "{{ feed.__class__.__mro__ }}",
        "{{ feed.items.append(3) }}",
        "{{ 'x' * 10**9 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{% for a in range(9999) %}{% for b in range(9999) %}xxxxxxxxxx{% endfor %}{% endfor %}",
        "{{ lipsum() }}",
        "{% include 'settings.py' %}",
    ],
)
def test_a_template_cannot(template):
    with pytest.raises(ExpressionError):
        render(template, NAMES)


def test_a_condition_means_the_same_with_and_without_braces():
    assert evaluate("feed.items | length > 1", NAMES) is evaluate("{{ feed.items | length > 1 }}", NAMES) is True


def test_a_sieve_drops_only_conditions_that_are_surely_false():
    conditions = ["none", "{{ feed.items }}", "1 if none else 0", "digits == '007' or none"]
    assert list(sieve(conditions)(NAMES)) == [1, 3]
    assert list(sieve(["none", "feed.missing"])(NAMES)) == [0, 1]


BIG = {"s": "a" * 30_000, "big": "a" * 1_000_000, "rows": [{"id": number} for number in range(3000)]}


def doubled(how, start="'ab'"):
    return f"{{% set a = {start} %}}" + f"{{% set a = {how} %}}" * 40


@pytest.mark.slow
@pytest.mark.parametrize(
    "template",
    [
        "{{ [[[0] * 1000] * 1000] * 1000 }}",
        "{{ [s] * 200 }}",
        "{{ s | replace('a', s) }}",
        "{{ s.replace('', s) }}",
        "{{ s | join(s) }}",
        "{{ s.join(s | map('upper')) }}",
        "{{ s | map('center', 10**6) | list }}",
        "It is {{ 'a' | center(1000000000) }}",
        "{% autoescape 'a' | center(1000000000) %}{% endautoescape %}",
        "{{ 'a'.zfill(10**9) }}",
        "{{ '\t'.expandtabs(10**9) }}",
        "{{ '%1000000000s' % 'a' }}",
        "{{ '%*s' % (10**9, 'a') }}",
        "{{ '%((a))1000000000s' % {'(a)': 1} }}",
        "{{ '%.1000000000f' | format(1.0) }}",
        "{{ ('%(s)s' * 30000) % {'s': s} }}",
        "{{ '{:{}}'.format(1, 10**9) }}",
        "{{ ('{0}' * 30000).format(s) }}",
        "{{ ('{s}' * 30000).format_map({'s': s}) }}",
        "{{ [1] | batch(10**9, 0) | list }}",
        "{{ 5 | round(-10**8) }}",
        "{{ [[1]] | tojson(10**9) }}",
        "{{ rows | tojson(1000) }}",
        "{{ 'a\nb' | indent(10**9) }}",
        "{{ ('a ' * 30000) | wordwrap(1, wrapstring=s) }}",
        "{{ big | wordwrap(1) }}",
        "{{ big | urlize }}",
        "{{ big | list }}",
        "{{ big.strip(s) }}",
        "{{ big.rfind(s) }}",
        "{{ rows | groupby('x', default=big) }}",
        "{{ rows | map(attribute='x', default=big) | list }}",
        "{{ [{'a': big}] | sort(attribute='a,' * 1000 ~ 'a') }}",
        "{{ rows | pick(*s) }}",
        "{{ ('f' * 10**6) | int(base=16) }}",
        "{{ 7 ** (10**9) }}",
        *map(doubled, ["a ~ a", "a + a", "[a, a]", "(a, a)", "{1: a, 2: a}", "dict(a=a, b=a)", "cycler(a, a).items"]),
        doubled("a * a", start=7),
        "{% set a = 'x' %}" + "{% set a %}{{ a }}{{ a }}{% endset %}" * 40,
        "{% macro m(n) %}{{ m(n - 1, varargs, varargs) if n else varargs | string }}{% endmacro %}{{ m(40) }}",
        "{% filter length %}{% for a in range(100000) %}{{ big }}{% endfor %}{% endfilter %}",
        "{% macro m(text) %}{{ m(text[1:]) }}{% endmacro %}{{ m(big) }}",
        "{{ {s: rows} | pprint }}",
        {str(number): "{{ big }}" for number in range(100)},
    ],
    ids=lambda template: str(template)[:60],
)
def test_a_template_is_refused_before_it_makes_something_huge(template):
    with pytest.raises(ExpressionError, match=r"(more than|at most) [\d,]+ (characters|digits|MB)"):
        render(template, BIG)


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}",
        "{% for a in range(100000) %}{% for b in range(100000) if false %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
        "{% for a in [1, 2] recursive %}{{ loop([1, 2]) if loop.depth < 50 }}{% endfor %}",
        "{{ range(100000) | select('in', range(-9000, 0) | list) | list }}",
        "{{ range(100000) | batch(1) | sum(start=[]) }}",
        "{{ [1] | slice(10**9) | list }}",
        "{% for a in range(100000) %}{% set b = big[1:] %}{% endfor %}",
    ],
)
def test_a_template_that_would_go_on_and_on_is_ended(template, monkeypatch):
    monkeypatch.setattr(meter, "SECONDS", 0.05)
    with pytest.raises(ExpressionError, match="takes more than"):
        render(template, BIG)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ (1).to_bytes(10**9, 'big') }}", "cannot call the method 'to_bytes'"),
        ("{{ s.translate({97: s}) }}", "method 'translate'"),
        ("{% set n = namespace(a=big) %}{{ ([n] * 100000) | join(attribute='a') }}", "Namespace is not"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "calls itself without end"),
    ],
)
def test_what_the_meter_cannot_measure_is_refused(template, cause):
    with pytest.raises(ExpressionError, match=cause):
        render(template, BIG)


def test_checking_a_template_works_none_of_it_out():
    tracemalloc.start()
    try:
        assert not list(references("It is {{ 'a' | center(100000000) ~ '%100000000s' % 1 }}", expression=False))
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("template", "cause"),
    [("{{ 1 }}" * 10_000, "more than 20,000 names"), ("{% for a in b %}" * 30 + "{% endfor %}" * 30, "too deeply")],
    ids=["long", "deep"],
)
def test_a_template_that_is_too_much_to_compile_is_refused(template, cause):
    with pytest.raises(ExpressionError, match=cause):
        list(references(template, expression=False))


def test_data_that_is_larger_than_a_template_may_make_can_still_be_passed_on_and_searched():
    pages = [{"title": str(number), "text": BIG["big"]} for number in range(30)]
    assert render("{{ pages[:5] }}", {"pages": pages}) == pages[:5]
    assert render("{{ pages | selectattr('text') | map(attribute='title') | list | length }}", {"pages": pages}) == 30


@pytest.mark.parametrize(
    "template",
    [
        "{% set n = namespace(all=[]) %}{% for r in rows %}{% set n.all = n.all + [r.id] %}{% endfor %}{{ n.all }}",
        "{% set n = namespace(all='') %}{% for r in rows %}{% set n.all = n.all ~ s[:50] %}{% endfor %}{{ n.all }}",
        "{% for word in range(150) %}{{ (word | string in big | lower) | int }}{% endfor %}",
        "{{ pages | tojson | truncate(100) }} {{ (pages | join(' '))[:100] }}",
        "{{ rows | pprint }}",
    ],
    ids=["collected list", "collected text", "repeated filter", "cut down", "pprint"],
)
def test_an_ordinary_template_works_on_large_data(template):
    names = BIG | {"pages": [str(number) * 100_000 for number in range(30)]}
    assert render(template, names) == Environment().from_string(template).render(names)


@pytest.mark.parametrize(
    "template",
    [
        "{{ 'a' ~ 1 ~ [2] ~ none }} {{ 7 // 2 + 7 % 2 - 2 ** 3 * 1.5 }} {{ (1 < 2 < 2) | string }}",
        "{{ '%s owes %6.2f, or 100%%' % ('Ann', 3) }} {{ '%(a)s (%(a)s)' | format(a=1) }}",
        "{{ '{:>5,} {n[a]!r}'.format(1234, n={'a': 'b'}) }} {{ '{a}'.format_map({'a': 1}) }}",
        "{{ words | replace('b', 'xx', 1) | title | center(20) | trim | truncate(9) | indent(2, true) }}.",
        "{{ words | wordwrap(width=3) }} {{ words.split(' ', 1)[1].strip('c ').rjust(4, '.') }}",
        "{% for w in words.split() if w != 'a' %}{{ loop.index }}/{{ loop.length }}{{ loop.cycle('x', 'y') }}"
        "{{ w.replace('b', 'c').upper() }}{% else %}none{% endfor %}",
        "{% for key, group in rows | groupby('k') %}{{ key }}{{ group | sum(attribute='n') }}{% endfor %}",
        "{{ rows | sort(attribute='k,n', reverse=true) | map(attribute='n') | unique | join(d='-') }}.",
        "{{ rows | selectattr('n', 'gt', 1) | rejectattr('k', 'in', ['x']) | list | length }}.",
        "{% for pair in rows | map(attribute='n') | batch(2, 0) %}{{ pair | max }}{% endfor %}",
        "{% set n = namespace(all=[]) %}{% for r in rows %}{% set n.all = n.all + [r.n] %}{% endfor %}{{ n.all[-1] }}",
        "{% macro m(a) %}{{ a }}{{ varargs | join }}{{ caller() }}{% endmacro %}{% call m(1, 2) %}3{% endcall %}",
        "{% set a, b = 1, 2 %}{% set c | upper %}x{{ b }}{% endset %}{% filter lower %}{{ c }}{% endfilter %}",
        "{% for key, n in dict([('a', 1)], b=2).items() %}{{ key }}{{ n }}{% endfor %}",
        "{% set j = joiner() %}{% set c = cycler(1, 2) %}{% for r in rows %}{{ j() }}{{ c.next() }}{% endfor %}",
        "{% for r in [[1, [2]], 3] recursive %}{{ loop(r) if r is iterable else r }}{% endfor %}",
        "{% block a %}{{ words.upper() }}{% endblock %}{{ self.a() }} {% raw %}{{ x }}{% endraw %}",
        "{{ 2.567 | round(1, 'floor') }} {{ '<b>a</b> &' | striptags | e }} {{ {'q': words} | urlencode }}",
    ],
)
def test_an_ordinary_template_gives_what_plain_jinja_gives(template):
    names = {"words": "a b c b", "rows": [{"k": "x", "n": 1}, {"k": "y", "n": 2}, {"k": "x", "n": 3}]}
    assert render(template, names) == Environment().from_string(template).render(names)


def test_every_filter_of_jinja_but_the_random_one_has_a_known_cost():
    assert Environment().filters.keys() - Sandbox().filters.keys() == {"random"}
