import sys
from collections import defaultdict
from functools import reduce
from graphlib import TopologicalSorter
from itertools import permutations
from operator import or_

import numpy as np
import pytest
from tensorflow.python.eager import context

from pargan_tf.compat import REFERENCE, get_variable, keras, tf
from pargan_tf.config.schema import OptimizerConfig
from pargan_tf.models import ParGAN
from pargan_tf.models.factory import build_pargan
from pargan_tf.models.objectives.base import Batch, add_by_name
from pargan_tf.models.objectives.cycle import Draws
from pargan_tf.models.objectives.image_pool import ImagePool
from pargan_tf.models.objectives.optimization import FusedAdam, LossScale
from pargan_tf.models.objectives.step_random import StepRandom
from pargan_tf.training.callbacks import compute_learning_rate
from pargan_tf.training.hardware import choose_hardware, choose_precision
from pargan_tf.training.loop import make_train_function
from tests.helpers import (
    build_model,
    compute_gradients,
    make_batch,
    make_card,
    make_tiny_config,
    read_state,
    run_command,
)


def flatten_gradients(model, config):
    gradients, losses = compute_gradients(model, make_batch(config))
    return np.concatenate([np.ravel(tf.convert_to_tensor(gradients[name])) for name in sorted(gradients)]), losses


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def list_loss_groups(functions, x, y, draws, **options):
    """ParGAN's objective at p=1, with plain functions of (image, p) in place of G, F, D_X and D_Y."""
    networks = [lambda inputs, training=False, function=function: function(*inputs) for function in functions]
    return ParGAN(*networks, **options).list_loss_groups(Batch(x, y, tf.ones((1, 1))), draws)


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        # x = (0, 1), y = (2, 4), p = 1. G(x) = (1, 2) and F(y) = (1, 2), so F(G(x)) = (½, 1) and G(F(y)) = (2, 3).
        # D_Y gives (1, 3) on y and (0, 1) on G(x); D_X gives (0, 2) on x and (2, 4) on F(y).
        (
            "mean",
            {
                "G": 0.125,
                "F": 2,
                "D_Y": 0.625,
                "D_X": 4.5,
                "cycle": 0.375,
                "generators": 5.875,
                "discriminators": 5.125,
            },
        ),
        (
            "patch",
            {"G": 0.25, "F": 2.5, "D_Y": 1.25, "D_X": 5.5, "cycle": 0.375, "generators": 6.5, "discriminators": 6.75},
        ),
    ],
)
def test_losses_equal_values_calculated_by_hand(score, expected):
    functions = [lambda x, p: x + p, lambda y, p: y / (1 + p), lambda x, p: [2 * x * p], lambda y, p: [y - p]]
    x, y = (tf.reshape(pair, (1, 1, 2, 1)) for pair in ([0.0, 1.0], [2.0, 4.0]))
    groups = list_loss_groups(functions, x, y, Draws(), per_patch=score == "patch")
    losses = reduce(add_by_name, (group()[0] for group in groups))
    assert {name: float(value) for name, value in losses.items()} == pytest.approx(expected)


def test_the_identity_loss_compares_each_generator_with_an_image_of_its_own_target():
    functions = [lambda x, p: x + p, lambda y, p: y / (1 + p), None, None]
    x, y = (tf.reshape(pair, (1, 1, 2, 1)) for pair in ([0.0, 1.0], [2.0, 4.0]))
    losses, _ = list_loss_groups(functions, x, y, Draws(), identity_weight=5)[-1]()
    # G(y) − y = (1, 1) and F(x) − x = (0, −½).
    assert (float(losses["identity"]), float(losses["generators"])) == (0.625, 3.125)


@pytest.mark.both_stacks
@pytest.mark.parametrize(("side", "networks"), [("generators", {"G", "F"}), ("discriminators", {"D_X", "D_Y"})])
def test_each_optimizer_moves_its_own_networks_down_its_own_loss(side, networks):
    config = make_tiny_config("summer2winter", "precision=float32")
    model, batch = build_model(config), make_batch(config)
    for name, optimizer in model.get_optimizers().items():
        optimizer.learning_rate = 1e-5 if name == side else 0.0
    before, logs = read_state(model), model.train_step(batch)
    changed = {name for name, value in read_state(model).items() if name[0].isupper() and (value != before[name]).any()}
    assert changed == {name for name in before if name.split(".")[0] in networks}
    assert compute_gradients(model, batch)[1][side] < logs[side]


def test_metrics_are_means_since_the_last_reset():
    config = make_tiny_config("summer2winter")
    model, losses = build_model(config), []
    for step in range(2):
        losses.append(float(compute_gradients(model, make_batch(config, step))[1]["cycle"]))
        logs = model.train_step(make_batch(config, step))
    assert losses[0] != losses[1] and float(logs["cycle"]) == pytest.approx(np.mean(losses))


def test_discriminators_see_real_and_generated_images_under_the_same_shift():
    seen, image = [], tf.reshape(tf.range(9.0), (1, 3, 3, 1))

    def discriminate(image, p):
        seen.append(image.numpy().squeeze().tolist())
        return [image]

    functions = [lambda x, p: x, lambda y, p: y, discriminate, discriminate]
    for group in list_loss_groups(functions, image, image, Draws(shift=tf.constant([[1, -1]]))):
        assert group()[0]["cycle"] == 0
    assert seen == 4 * [[[1, 2, 2], [1, 2, 2], [4, 5, 5]]]


def test_the_cycle_continues_from_a_noisy_clipped_image():
    functions = [lambda x, p: 2 * x, lambda y, p: y / 2, lambda x, p: [x], lambda y, p: [y]]
    x, noise = (tf.reshape(pair, (1, 1, 2, 1)) for pair in ([0.25, -0.9], [0.1, 0.1]))
    terms, samples = list_loss_groups(functions, x, x, Draws(noise=noise))[0]()
    # G(x) = (0.5, −1.8) is degraded to (0.6, −1), and comes back as (0.3, −0.5).
    assert float(terms["cycle"]) == pytest.approx(0.5 * (0.05 + 0.4) / 2)
    np.testing.assert_array_equal(samples["y"], 2 * x)


def test_random_inputs_have_the_configured_distribution_and_change_with_the_step():
    config = make_tiny_config("day2night", "size=32", "batch_size=100")
    model = build_model(config)
    batch = model.prepare_batch(make_batch(config))
    first, again = model.draw_for_replica(batch), model.draw_for_replica(batch)
    assert set(first.shift.numpy().ravel()) == {-2, -1, 0, 1, 2}
    assert np.std(first.noise) == pytest.approx(config.loss.cycle_noise, rel=0.01)
    model.random.step.assign_add(1)
    assert np.array_equal(first.noise, again.noise) and not np.allclose(
        first.noise, model.draw_for_replica(batch).noise
    )


@pytest.mark.parametrize(("half_life", "weights"), [(100, [2, 1.05, 0.1]), (0, [2, 2, 2])])
def test_the_regressors_weight_decays_with_the_updates(half_life, weights):
    config = make_tiny_config("explicit", "precision=float32", f"loss.regressor_half_life={half_life}")
    model = build_model(config)
    for update_count, weight in zip((0, 100, 10**6), weights, strict=True):
        get_variable(model.generator_optimizer.iterations).assign(update_count)
        batch = model.prepare_batch(make_batch(config))
        losses = model.list_loss_groups(batch, Draws())[0]()[0]
        rest = losses["G"] + config.loss.cycle * losses["cycle"]
        assert float((losses["generators"] - rest) / losses["p_generated"]) == pytest.approx(weight, rel=1e-3)


@pytest.mark.both_stacks
def test_fused_adam_computes_the_stock_update():
    results = []
    for optimizer_class in (FusedAdam, keras.optimizers.Adam):
        layer, optimizer = keras.layers.Dense(2, kernel_initializer="ones"), optimizer_class(0.1, beta_1=0.5)
        layer.build((None, 1))
        for gradient in np.array([[[0.5, -1]], [[2, 3]], [[-1, 0.1]]], np.float32):
            optimizer.apply_gradients([(tf.constant(gradient), layer.kernel)])
        results.append(layer.kernel.numpy())
    np.testing.assert_allclose(*results, rtol=1e-5)
    assert (abs(results[0] - 1) > 0.01).all()


def test_the_learning_rate_falls_over_the_second_half():
    rates = [compute_learning_rate(OptimizerConfig(), fraction) for fraction in (0, 0.5, 0.75, 1)]
    assert rates == pytest.approx([1e-4, 1e-4, 5e-5, 0])


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("task", ["summer2winter", "explicit"])
def test_mixed_precision_follows_float32(task):
    def compute(precision):
        config = make_tiny_config(task, "size=32", "generator.filters=8", f"precision={precision}")
        model = build_model(config)
        model.loss_scale.value.assign(128.0)
        return flatten_gradients(model, config)

    exact, exact_losses = compute("float32")
    # Rounding flips a few ReLUs, so gradients differ far more than losses do.
    for precision, loss_error, gradient_error in (("float16", 0.01, 0.2), ("bfloat16", 0.05, 0.5)):
        gradients, losses = compute(precision)
        assert 1e-5 < compute_relative_error(gradients, exact) < gradient_error
        for name, loss in losses.items():
            assert loss.dtype == tf.float32 and float(loss) == pytest.approx(float(exact_losses[name]), rel=loss_error)


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("xla", [False, True])
def test_an_overflow_skips_the_step_and_the_average_and_lowers_the_scale(xla):
    config = make_tiny_config("summer2winter", "precision=float16", "optimizer.average=0.9", f"xla={xla}")
    model = build_model(config)
    take_step = make_train_function(model, choose_hardware(config))
    model.loss_scale.value.assign(1.0)
    model.loss_scale.good_steps.assign(LossScale.GROWTH_STEPS - 1)
    initial = read_state(model)
    take_step(make_batch(config))
    assert (model.generator_optimizer.iterations.numpy(), model.loss_scale.value.numpy()) == (1, 2)

    model.loss_scale.value.assign(2.0**24)
    before, name = read_state(model), "up_2.conv.bias"
    # After one update the decay is still warming up, at 2/11.
    np.testing.assert_allclose(
        before[f"average.{name}"], initial[f"G.{name}"] + 9 / 11 * before[f"G.{name}"], rtol=1e-4
    )
    take_step(make_batch(config, 1))
    after = read_state(model)
    changed = {name for name in before if (before[name] != after[name]).any() and not name.startswith("pool")}
    assert changed == {"step", "loss_scale.value"} and after["loss_scale.value"] == 2**23


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_flat_images_train_without_nan(preset, precision):
    config = make_tiny_config("day2night_rain", f"precision={precision}", "optimizer.learning_rate=1e-3", preset=preset)
    model, batch = build_model(config), make_batch(config)
    take_step = make_train_function(model, choose_hardware(config))
    for step in range(24):
        flat = batch._replace(x=np.full_like(batch.x, 255 * (step % 2)), y=np.full_like(batch.y, 255 * (step // 2 % 2)))
        assert np.isfinite(list(take_step(flat).values())).all()
    assert all(np.isfinite(value).all() for value in read_state(model).values())
    assert model.generator_optimizer.iterations.numpy() > 4


@pytest.mark.slow
@pytest.mark.parametrize("task", ["explicit", pytest.param("summer2winter", marks=pytest.mark.both_stacks), "a2b_c"])
def test_the_whole_step_compiles_under_xla_and_matches(task):
    results = []
    for xla in (False, True):
        settings = [f"xla={xla}", "discriminator.pool=2", "optimizer.learning_rate=1e-5"]
        config = make_tiny_config(task, "precision=float32", *settings)
        model = build_model(config)
        take_step = make_train_function(model, choose_hardware(config)) if xla else model.train_step
        logs = [{name: float(loss) for name, loss in take_step(make_batch(config, i)).items()} for i in range(4)]
        means = [value.ravel() for name, value in read_state(model).items() if name.startswith("adam.generators.mean")]
        results.append((logs[-1], np.concatenate(means)))
    (expected_logs, expected_means), (logs, means) = results
    assert logs == pytest.approx(expected_logs, rel=2e-3)
    assert compute_relative_error(means, expected_means) < 0.02


@pytest.mark.both_stacks
def test_the_cpu_optimized_layers_change_no_weight_and_no_gradient():
    config = make_tiny_config("summer2winter", "generator.filters=32", "precision=float32")
    optimized, plain = (build_pargan(make_card(config), cpu_optimized=flag) for flag in (True, False))
    for side, networks in optimized.get_networks().items():
        for name, network in networks.items():
            plain.get_networks()[side][name].set_weights(network.get_weights())
    assert type(optimized.generator.blocks[0].first.conv).__name__ == "WinogradConv2D"
    assert read_state(optimized).keys() == read_state(plain).keys()
    assert 0 < compute_relative_error(*(flatten_gradients(model, config)[0] for model in (optimized, plain))) < 1e-4


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_the_optimized_step_orders_every_write_to_a_variable_against_its_other_uses(preset):
    """An unordered pair is a race that changes about one step in a thousand."""
    config = make_tiny_config("day2night", "discriminator.pool=4", "optimizer.average=0.9", preset=preset)
    take_step = make_train_function(build_model(config), choose_hardware(config))
    context.enable_run_metadata()
    try:
        take_step(make_batch(config))
        graphs = [function.post_optimization_graph for function in context.export_run_metadata().function_graphs]
    finally:
        context.disable_run_metadata()
    nodes = {node.name: node for node in max(graphs, key=lambda graph: len(graph.node)).node}
    inputs = {name: {edge.lstrip("^").split(":")[0] for edge in node.input} for name, node in nodes.items()}
    masks, uses = {}, defaultdict(list)  # A mask has a bit for a node and for each of its ancestors.
    for index, name in enumerate(TopologicalSorter(inputs).static_order()):
        masks[name] = reduce(or_, (masks[parent] for parent in inputs[name]), 1 << index)
        if "Variable" in nodes[name].op or "Resource" in nodes[name].op:
            for edge in nodes[name].input:
                if edge in nodes and nodes[edge].op == "_Arg":
                    uses[edge].append(name)
    pairs = [pair for names in uses.values() for pair in permutations(names, 2)]
    conflicts = [(a, b) for a, b in pairs if nodes[a].op not in ("ReadVariableOp", "ResourceGather")]
    assert len(conflicts) > 100
    assert [(a, b) for a, b in conflicts if masks[a] | masks[b] not in (masks[a], masks[b])] == []


def test_the_pool_returns_old_images_with_their_own_p():
    pool, ages = ImagePool(4, 2, 1, StepRandom(seed=0)), []
    for step in range(60):
        new = {"x": tf.fill((1, 2, 2, 3), float(step)), "y": tf.fill((1, 2, 2, 3), -float(step))}
        new["p"] = tf.fill((1, 1), float(step))
        old = {name: pool.query(1).select(name, value).numpy() for name, value in new.items()}
        pool.store(pool.to_storage_dtypes(new))
        pool.random.step.assign_add(1)
        assert old["x"].mean() == -old["y"].mean() == old["p"][0, 0]
        ages.append(step - old["p"][0, 0])
    assert not any(ages[:4]) and 15 < np.count_nonzero(ages) < 42


def test_mixed_precision_is_chosen_where_the_hardware_gains():
    cases = [([(9, 0)], ""), ([(8, 6), (7, 5)], ""), ([(6, 1)], "amx_bf16"), ([], "avx2"), ([], "avx2 amx_bf16")]
    assert [choose_precision(*case) for case in cases] == ["bfloat16", "float16", "float32", "float32", "bfloat16"]


@pytest.mark.skipif(REFERENCE, reason="This stack's oneDNN has vector kernels for AVX2")
def test_a_cpu_without_avx512_gets_no_scalar_convolutions(monkeypatch):
    monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", "X86_V4 AVX512_SKX")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    monkeypatch.setenv("ONEDNN_VERBOSE", "1")
    convolve = "tf.function(tf.nn.conv2d)(tf.ones((1, 64, 64, 32)), tf.ones((3, 3, 32, 32)), 1, 'SAME')"
    printed = run_command(
        [sys.executable, "-c", f"from pargan_tf.compat import tf; print({convolve}.numpy().max())"]
    ).stdout
    assert "288.0" in printed and "ref:any" not in printed
