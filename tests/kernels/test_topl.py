from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from btc_dask.kernels import topl
from btc_dask.kernels.distances import Metric, aligned, as_queries, part_sums
from btc_dask.kernels.jit import read_only
from btc_dask.kernels.parts import DISTANCES, Part, columns_of
from btc_dask.learning import skyband
from tests import oracles


@st.composite
def problems(draw):
    """Any number of parts of any widths, with rows that repeat, so that ties are common."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    edges = np.cumsum([0, *draw(st.lists(st.sampled_from([4, 31, 32, 33, 64, 256]), min_size=1, max_size=4))])
    kinds = st.tuples(st.sampled_from(DISTANCES), st.booleans())
    parts = tuple(Part(f"part{at}", int(width), *draw(kinds)) for at, width in enumerate(np.diff(edges)))
    count = draw(st.integers(1, 700))
    rows = random.integers(0, draw(st.sampled_from([2, 40, 256])), (count // 2 + 1, edges[-1]), np.uint8)
    weights = dict(zip(columns_of(parts), [*random.choice([0, 0.3, 1, 7], len(parts) - 1), 2.5], strict=True))
    cuts = sorted(draw(st.sets(st.integers(0, count), max_size=6)) | {0, count})
    metric = Metric(draw(st.sampled_from(DISTANCES)), parts, weights)
    return rows[random.integers(len(rows), size=count)], metric, list(pairwise(cuts))


def top_hits(rows, metric, chunks, top):
    rows = aligned(rows, metric.parts)
    queries, terms = as_queries(rows[:5], metric.terms()), metric.terms()
    found = []
    for a, b in chunks:
        found.append(topl.Top.empty(len(rows[:5]), top))
        visits = topl.Visits.everywhere(np.arange(b - a, dtype=np.int32), len(rows[:5]))
        nobody = np.full(len(rows[:5]), topl.NO_OWNER)
        topl.scan(topl.Candidates.of(rows[a:b], np.arange(a, b)), visits, queries, nobody, terms, found[-1])
    return topl.merge(found, top, False).hits[:, : len(rows)]


def by_the_equations(query, shares, metric):
    """The parts with the first one's distance take the metric's, and L2's root is of the whole sum."""
    total, columns = 0, columns_of(metric.parts)
    for part in metric.parts:
        name = metric.distance if part.distance == metric.parts[0].distance else part.distance
        alone = oracles.distances(query, shares, {part.name: columns[part.name]}, metric.weights, name)
        total = total + alone ** (2 if name == "l2" else 1)
    return total**0.5 if metric.distance == "l2" else total


@settings(max_examples=80)
@given(problems(), st.integers(1, 40))
def test_top_l_equals_a_full_sort_for_any_chunking(problem, top):
    rows, metric, chunks = problem
    every, powers = (
        top_hits(rows, metric, [(0, len(rows))], len(rows)),
        [1 + one.companded for one in metric.parts],
    )
    shares = (rows / 255) ** np.repeat(powers, [one.width for one in metric.parts])
    np.testing.assert_array_equal(top_hits(rows, metric, chunks, top), every[:, :top])
    for query, hits in zip(shares, every, strict=False):
        expected = by_the_equations(query, shares, metric)
        found, distances = topl.rows_of(hits), topl.distances_of(hits)
        assert sorted(found) == list(range(len(rows)))
        np.testing.assert_allclose(distances, expected[found], rtol=1e-5)
        assert list(zip(distances, found, strict=True)) == sorted(zip(distances, found, strict=True))


@settings(max_examples=60)
@given(problems(), st.integers(1, 40), st.sampled_from([1, 3, 50]))
def test_skybands_score_any_weights_as_a_full_ranking_does(problem, top, photos_of_a_product):
    rows, metric, chunks = problem
    even, prepared = (
        metric.changed(weights=dict.fromkeys(metric.weights, 1)).terms(),
        aligned(rows, metric.parts),
    )
    random, has_products = np.random.default_rng(top), photos_of_a_product > 1
    queries, relevant = as_queries(prepared[:5], even), random.random(len(rows)) < 0.4
    owners = random.permutation(len(rows)) // photos_of_a_product

    def of_chunk(members):
        fields = [
            skyband.narrowed(
                skyband.Skyband(sums, relevant[members], owners[members]), top, has_products, int(own)
            )
            for sums, own in zip(part_sums(prepared, read_only(members), queries, even), owners, strict=False)
        ]
        return skyband.collect(fields, has_products)

    def expected(particle):
        weighted = metric.changed(weights=dict(zip(metric.weights, particle, strict=True)))
        found = 0
        for own, hits in zip(owners, top_hits(rows, weighted, [(0, len(rows))], len(rows)), strict=False):
            best_of_each = {}
            for row in topl.rows_of(hits):
                best_of_each.setdefault(owners[row], row)
            del best_of_each[own]
            found += sum(relevant[row] for row in list(best_of_each.values())[:top])
        return found

    found = skyband.merge(*(of_chunk(np.arange(a, b, dtype=np.int32)) for a, b in chunks), top=top)
    swarm = np.array(
        [list(metric.weights.values()), *random.uniform(0.1, 3, (4, len(metric.parts)))], np.float32
    )
    scores = skyband.relevant_ranked(found, swarm * even.weights, even.is_rooted, top)
    assert scores.tolist() == list(map(expected, swarm))
