"""The layer over llvmlite, against numpy and Python's own integers."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from r2frame._engine.jit import (
    LANES,
    Buffer,
    Variable,
    compiler,
    each,
    finish,
    kernel,
    loop,
    transpose,
    vector,
    when,
    where,
)
from r2frame._engine.machine.precision import Numbers, compose, parts_of, promote

ARITHMETIC = [operator.add, operator.sub, operator.mul]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@kernel
def elementwise(function, lanes, a, b, out):
    for at in each(0, out.size, lanes[0]):
        result = function(a.load(at, lanes[0]), b.load(at, lanes[0]))
        out[at] = result.to_int() if function in COMPARISONS else result


def assert_as_numpy(function, a, b, lanes):
    with np.errstate(all="ignore"):
        expected = function(a, b)
    out = np.empty_like(expected)
    elementwise(function, (lanes,), a, b, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("lanes", [1, LANES])
@pytest.mark.parametrize("function", [*ARITHMETIC, operator.truediv, *COMPARISONS])
def test_floats(function, lanes):
    values = [0.0, -0.0, 0.1, -3.0, 1e308, 5e-324, np.inf, np.nan]
    assert_as_numpy(function, np.repeat(values, 8), np.tile(values, 8), lanes)


@pytest.mark.parametrize("lanes", [1, LANES])
@pytest.mark.parametrize("function", [*ARITHMETIC, operator.and_, operator.xor, *COMPARISONS])
def test_integers_wrap_around(function, lanes):
    values = [0, -1, 2**63 - 1, -(2**63)]
    assert_as_numpy(function, np.repeat(values, 4), np.tile(values, 4), lanes)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "f4"])
def test_narrow_items_load_as_64_bits(dtype):
    limits = np.finfo(dtype) if dtype == "f4" else np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1], dtype)
    out = np.empty(4, np.float64 if dtype == "f4" else np.int64)
    elementwise(operator.add, (LANES,), values, values, out)
    assert out.tolist() == [2 * value for value in values.tolist()]


def test_loops_conditions_and_variables():
    @kernel
    def collatz(start, limit):
        number, steps = Variable(start), Variable(0)
        with loop() as leave:
            leave(number.value == 1)
            with when(steps.value == limit):
                finish(-1)
            number.value = where(number.value & 1 == 0, number.value >> 1, 3 * number.value + 1)
            steps.value += 1
        return steps.value

    assert [collatz(1, 9), collatz(27, 999), collatz(27, 50)] == [0, 111, -1]


def test_vectors():
    @kernel
    def turn(matrix, out):
        columns = transpose([matrix.load(LANES * row, LANES) for row in range(LANES)])
        for at, column in enumerate(columns):
            out[LANES * at] = column
        out[LANES**2] = vector([column.total() for column in columns])

    matrix, out = np.arange(16.0).reshape(4, 4) ** 2, np.empty((5, 4))
    turn(matrix, out)
    np.testing.assert_array_equal(out, [*matrix.T, matrix.sum(axis=0)])


def test_a_python_if_on_a_value_is_refused():
    with pytest.raises(TypeError, match="when"):
        kernel(lambda number: 1 if number > 0 else 0)(3)


@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize("on_stack", [False, True])
def test_the_checking_mode_stops_at_either_end_of_a_buffer(monkeypatch, store, on_stack):
    monkeypatch.setattr(compiler, "_CHECKED", True)

    @kernel
    def touch(array, at):
        buffer = (Buffer.local(8) if on_stack else array).after(2)
        if store:
            buffer[at] = vector([1.0] * LANES)
        else:
            buffer.load(at, LANES)

    memory = np.zeros(10)
    for inside in (-2, 2):
        touch(memory[1:9], inside)
    for outside in (-3, 3):
        with pytest.raises(IndexError, match="touch"):
            touch(memory[1:9], outside)
    assert memory[0] == memory[9] == 0


@kernel
def combine(precision, function, a, b, out):
    Numbers(out, precision[0], 1)[0] = function(promote(a[0], precision[0]) * a[1], b[0])


def as_fraction(parts):
    high, low, exponent = (*map(float, parts), 0)[:3]
    return (Fraction(high) + Fraction(low)) * Fraction(2) ** int(exponent)


@pytest.mark.parametrize("function", [*ARITHMETIC, operator.truediv])
@pytest.mark.parametrize(("precision", "most"), [(2, 1e60), (3, 1e308)])
@given(data=st.data())
def test_precise_numbers_in_kernels_and_in_numpy(function, precision, most, data):
    sizes = st.floats(1 / most, most)
    a, b, c = (data.draw(sizes | sizes.map(operator.neg)) for _ in range(3))
    out = np.empty(precision)
    combine((precision,), function, np.array([a, b]), np.array([c]), out)
    in_numpy = function(promote(np.array([a]), precision) * b, np.array([c]))
    product = Fraction(a) * Fraction(b)
    expected = function(product, Fraction(c))
    size = abs(product) + abs(Fraction(c)) if function in ARITHMETIC[:2] else abs(expected)
    for parts in (out, [part[0] for part in parts_of(in_numpy, precision)]):
        assert abs(as_fraction(parts) - expected) <= size / 10**30
    assert (compose(out[:, None]) > 0)[0] == (expected > 0)
