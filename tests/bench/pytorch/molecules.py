"""Molecular dynamics in JAX: a neural potential that answers requests, and a long simulation.

The inputs are made with NumPy, so that each program compiles only one function.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy
from jax import Array, lax

from program import Work

# SchNet, with lengths in angstroms.
ATOMS, ELEMENTS, FEATURES, GAUSSIANS, INTERACTIONS, FILTER_CUTOFF = 128, 10, 128, 64, 3, 5.0

# The Lennard-Jones liquid that LAMMPS is benchmarked with, in reduced units: 32,000 atoms.
LATTICE_CELLS, DENSITY, TEMPERATURE, CUTOFF, SKIN = 20, 0.8442, 1.44, 2.5, 0.3
TIME_STEP, FRICTION, STEPS_PER_LIST, LISTS_PER_CALL = 0.005, 1.0, 20, 5
BOX = LATTICE_CELLS * (4 / DENSITY) ** (1 / 3)
CELLS = int(BOX / (CUTOFF + SKIN))  # along each side
CELL_CAPACITY, LIST_CAPACITY = 48, 112  # the means are 24 and 78

Layer = tuple[Array, Array]
Weights = tuple[Array, list[list[Layer]], list[Layer]]
State = tuple[Array, Array]  # positions and velocities


def linear(layer: Layer, x: Array) -> Array:
    return x @ layer[0] + layer[1]


def two_layers(first: Layer, second: Layer, x: Array) -> Array:
    return linear(second, jax.nn.softplus(linear(first, x)) - jnp.log(2.0))


def schnet_energy(positions: Array, elements: Array, weights: Weights) -> Array:
    embedding, interactions, readout = weights
    itself = jnp.eye(ATOMS, dtype=bool)
    squares = ((positions[:, None] - positions) ** 2).sum(-1)
    distances = jnp.sqrt(jnp.where(itself, FILTER_CUTOFF ** 2, squares))[..., None]
    gaussians = jnp.exp(-10 * (distances - jnp.linspace(0, FILTER_CUTOFF, GAUSSIANS)) ** 2)
    envelope = (1 + jnp.cos(jnp.pi * jnp.minimum(distances / FILTER_CUTOFF, 1))) / 2
    x = embedding[elements]
    for filter_in, filter_out, project, update_in, update_out in interactions:
        filters = two_layers(filter_in, filter_out, gaussians) * envelope
        x += two_layers(update_in, update_out, (filters * linear(project, x)).sum(1))
    return two_layers(*readout, x).sum()


def potential() -> Work:
    """Takes a molecule's positions from the host, and returns its energy and gradient there."""
    random = numpy.random.default_rng(1)

    def normal(*shape: int) -> numpy.ndarray:
        return random.standard_normal(shape, numpy.float32)

    def layer(inputs: int, outputs: int = FEATURES) -> tuple[numpy.ndarray, numpy.ndarray]:
        return normal(inputs, outputs) / inputs ** 0.5, numpy.zeros(outputs, numpy.float32)

    interactions = [[layer(GAUSSIANS), *(layer(FEATURES) for _ in range(4))]
                    for _ in range(INTERACTIONS)]
    weights = jax.device_put((normal(ELEMENTS, FEATURES), interactions,
                              [layer(FEATURES), layer(FEATURES, 1)]))
    elements = jax.device_put(random.integers(ELEMENTS, size=ATOMS, dtype=numpy.int32))
    positions = 3 * normal(ATOMS, 3)
    evaluate = jax.jit(jax.value_and_grad(schnet_energy))
    return lambda: jax.device_get(evaluate(positions, elements, weights))


def separations(positions: Array, others: Array) -> tuple[Array, Array]:
    """The vectors from the nearest images of each atom's `others` to it, and their squares."""
    vectors = positions[:, None] - positions.at[others].get(mode="clip")
    vectors -= BOX * jnp.round(vectors / BOX)
    return vectors, (vectors ** 2).sum(-1)


def neighbour_lists(positions: Array) -> tuple[Array, Array]:
    """Returns a row of neighbours for each atom, padded with the number of atoms, and whether any
    cell or row overflowed.
    """
    count = len(positions)
    atoms, strides = jnp.arange(count), jnp.array([CELLS * CELLS, CELLS, 1])
    coordinates = jnp.floor(positions * (CELLS / BOX)).astype(jnp.int32)
    cells = (coordinates % CELLS * strides).sum(-1)
    order = jnp.argsort(cells)
    sizes = jnp.bincount(cells, length=CELLS ** 3)
    slots = atoms - (sizes.cumsum() - sizes)[cells[order]]
    members = jnp.full((CELLS ** 3, CELL_CAPACITY), count)
    members = members.at[cells[order], slots].set(order, mode="drop")

    around = coordinates[:, None] + jnp.array(list(itertools.product((-1, 0, 1), repeat=3)))
    candidates = members[(around % CELLS * strides).sum(-1)].reshape(count, -1)
    near = ((separations(positions, candidates)[1] < (CUTOFF + SKIN) ** 2)
            & (candidates < count) & (candidates != atoms[:, None]))
    columns = jnp.where(near, near.cumsum(1) - 1, LIST_CAPACITY)
    lists = jnp.full((count, LIST_CAPACITY), count)
    lists = lists.at[atoms[:, None], columns].set(candidates, mode="drop")
    return lists, (sizes.max() > CELL_CAPACITY) | (near.sum(1).max() > LIST_CAPACITY)


def lennard_jones_forces(positions: Array, lists: Array) -> Array:
    vectors, squares = separations(positions, lists)
    inverse = jnp.where((lists < len(positions)) & (squares < CUTOFF ** 2), 1 / squares, 0)
    return (((48 * inverse ** 3 - 24) * inverse ** 4)[..., None] * vectors).sum(1)


def advance(state: State, seed: int) -> tuple[State, Array, Array]:
    """Langevin dynamics. Also returns the temperature, and whether a neighbour list overflowed."""
    key, kept = jax.random.key(seed), numpy.exp(-FRICTION * TIME_STEP).item()

    def with_new_lists(index: Array, carried: tuple[State, Array]) -> tuple[State, Array]:
        (positions, velocities), overflowed_before = carried
        lists, overflowed = neighbour_lists(positions)

        def step(inner: Array, state: State) -> State:
            x, v = state
            noise = jax.random.normal(jax.random.fold_in(key, index * STEPS_PER_LIST + inner),
                                      v.shape)
            v += TIME_STEP * lennard_jones_forces(x, lists)
            thermalised = kept * v + (TEMPERATURE * (1 - kept ** 2)) ** 0.5 * noise
            return x + TIME_STEP / 2 * (v + thermalised), thermalised

        return (lax.fori_loop(0, STEPS_PER_LIST, step, (positions % BOX, velocities)),
                overflowed_before | overflowed)

    state, overflowed = lax.fori_loop(0, LISTS_PER_CALL, with_new_lists, (state, jnp.array(False)))
    return state, (state[1] ** 2).mean(), overflowed


def simulation() -> Work:
    """Each call runs 100 time steps on the GPU, and the host then reads the temperature."""
    corners = numpy.indices((LATTICE_CELLS,) * 3).reshape(3, -1).T
    face_centres = numpy.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    positions = (corners[:, None] + face_centres).reshape(-1, 3) * (BOX / LATTICE_CELLS)
    velocities = numpy.random.default_rng(1).normal(0, TEMPERATURE ** 0.5, positions.shape)
    state = jax.device_put((positions.astype(numpy.float32), velocities.astype(numpy.float32)))
    compiled, seeds = jax.jit(advance), itertools.count()

    def step() -> float:
        nonlocal state
        state, *checks = compiled(state, next(seeds))
        temperature, overflowed = jax.device_get(checks)
        if overflowed:
            raise RuntimeError("a cell or a neighbour list has overflowed")
        if not temperature < 2 * TEMPERATURE:
            raise RuntimeError(f"the simulation is unstable, at a temperature of {temperature}")
        return float(temperature)

    return step


WORKLOADS = {"jax potential": potential, "jax simulation": simulation}
