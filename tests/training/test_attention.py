import json

import numpy as np
import pytest
import scipy.fft
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from search_spaces.frequencies import ALL_PAIRS, TABLES, usable_pairs
from trainables.attention.cbam import ConvolutionalBlockAttention
from trainables.attention.coordinate import CoordinateAttention
from trainables.attention.efficient_channel import EfficientChannelAttention
from trainables.attention.frequency import FrequencyAttention, picked_pairs
from trainables.attention.squeeze_excite import SqueezeExcite

NAMES = {
    "reduce_weight": "reduce.weight",
    "reduce_bias": "reduce.bias",
    "expand_weight": "expand.weight",
    "norm_scale": "norm.weight",
    "norm_shift": "norm.bias",
    "norm_running_mean": "norm.running_mean",
    "norm_running_var": "norm.running_var",
    "row_gate_weight": "expand.rows.weight",
    "row_gate_bias": "expand.rows.bias",
    "column_gate_weight": "expand.columns.weight",
    "column_gate_bias": "expand.columns.bias",
}


def tensor(entry):
    return torch.tensor(entry["data"], dtype=torch.float64).reshape(entry["shape"])


def golden_module(case):
    config = case["config"]
    if case["module"] == "coordinate_attention":
        module = CoordinateAttention(config["channels"], config["hidden"], config["gates"], "hardswish", False)
        module.norm.eps, module.norm.momentum = config["norm_eps"], config["norm_momentum"]
    else:
        pairs = TABLES[config["selection"]][: config["num_frequencies"]]
        size = (config["dct_height"], config["dct_width"])
        module = FrequencyAttention(config["channels"], config["hidden"], "fd", size, False, pairs)
    state = module.double().state_dict()
    for name, entry in case["weights"].items():
        state[NAMES[name]].copy_(tensor(entry).reshape(state[NAMES[name]].shape))
    return module.train(config["mode"] == "train")


def test_all_golden_cases_match_the_authors_layers(shared):
    files = sorted((shared / "golden").glob("*ca_*.json"))
    assert len(files) == 22
    for file in files:
        case = json.loads(file.read_text())
        module, x = golden_module(case), tensor(case["input"])
        found = {"output": module(x)}
        if "descriptor" in case["expected"]:
            found["descriptor"] = module.descriptor(x)
        if "norm_running_var_after" in case["expected"]:
            found |= {f"norm_running_{name}_after": getattr(module.norm, f"running_{name}") for name in ("mean", "var")}
        for name, value in found.items():
            torch.testing.assert_close(value, tensor(case["expected"][name]), atol=1e-10, rtol=0, msg=file.name)


def test_frequency_tables_are_the_authors(shared):
    published = json.loads((shared / "golden" / "frequencies.json").read_text())
    assert {name: [list(pair) for pair in pairs] for name, pairs in TABLES.items()} == {n: published[n] for n in TABLES}


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from([7, 14, 20, 28]), st.sampled_from(["fd", "ld"]))
def test_descriptor_is_scipys_dct_of_the_pooled_map(height, width, size, basis):
    x = torch.randn(2, 49, height, width, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    spectrum = scipy.fft.dctn(functional.adaptive_avg_pool2d(x, size).numpy(), axes=(2, 3), norm="ortho")
    expected = np.stack([spectrum[:, c, u * (size // 7), v * (size // 7)] for c, (u, v) in enumerate(ALL_PAIRS)], 1)
    found = FrequencyAttention(49, 4, basis, (size, size), False, ALL_PAIRS).double().descriptor(x)
    np.testing.assert_allclose(found.detach(), expected, atol=1e-10 if basis == "fd" else 1e-5)


@pytest.mark.parametrize(("side", "size"), [(1, 7), (2, 7), (3, 7), (4, 14), (6, 14), (12, 28)])
def test_usable_pairs_are_those_with_a_descriptor(side, size):
    module = FrequencyAttention(49, 4, "fd", (size, size), False, ALL_PAIRS).double()
    strength = module.descriptor(torch.randn(8, 49, side, side, dtype=torch.float64)).abs().amax(0)
    assert usable_pairs(side, size) == {pair for pair, value in zip(ALL_PAIRS, strength, strict=True) if value > 1e-9}
    assert len(usable_pairs(2, 7)) == 49 - 33


def test_relaxation_with_a_sharp_choice_is_the_fixed_module():
    relaxed = FrequencyAttention(8, 2, "relaxed", (14, 14), False, ALL_PAIRS, groups=2)
    with torch.no_grad():
        relaxed.choice[0, ALL_PAIRS.index((3, 1))] = relaxed.choice[1, ALL_PAIRS.index((0, 5))] = 50
    x = torch.randn(2, 8, 9, 11)
    assert picked_pairs(relaxed) == ((3, 1), (0, 5))
    fixed = FrequencyAttention(8, 2, "fd", (14, 14), False, picked_pairs(relaxed))
    torch.testing.assert_close(relaxed.descriptor(x), fixed.descriptor(x))


@pytest.mark.parametrize(("basis", "learned", "saved"), [("fd", 0, 0), ("ld", 1, 1), ("fr", 0, 1), ("lr", 1, 1)])
def test_which_bases_learn_and_are_saved(basis, learned, saved):
    module = FrequencyAttention(8, 2, basis, (7, 7), True, TABLES["low"][:2])
    assert (len(list(module.parameters())), len(module.state_dict())) == (2 + learned, 2 + saved)


def test_controls_follow_their_definitions():
    torch.manual_seed(0)
    x = torch.randn(2, 128, 5, 6)
    mean, peak = x.mean((2, 3)), x.flatten(2).max(2).values

    se = SqueezeExcite(128, 8, False)
    gate = (torch.relu(mean @ se.reduce.weight.T + se.reduce.bias) @ se.expand.weight.T + se.expand.bias).sigmoid()
    torch.testing.assert_close(se(x), x * gate.view(2, 128, 1, 1))

    eca = EfficientChannelAttention(128, False)
    taps = eca.filter.weight.detach().flatten().numpy()
    gate = torch.tensor(np.array([np.correlate(row, taps, "same") for row in mean.numpy()])).sigmoid()
    torch.testing.assert_close(eca(x), x * gate.view(2, 128, 1, 1))
    assert [EfficientChannelAttention(c, True).filter.kernel_size[0] for c in (64, 128, 1024)] == [3, 5, 5]

    cbam = ConvolutionalBlockAttention(128, 8, False).eval()
    y = x * (cbam.channel(mean) + cbam.channel(peak)).sigmoid().view(2, 128, 1, 1)
    pooled = torch.cat([y.max(1, keepdim=True).values, y.mean(1, keepdim=True)], 1)
    gate = (functional.conv2d(pooled, cbam.spatial[0].weight, padding=3) / (1 + 1e-5) ** 0.5).sigmoid()
    torch.testing.assert_close(cbam(x), y * gate)


def test_gates_stay_in_float32_under_autocast_and_half():
    module = SqueezeExcite(8, 8, True)
    torch.nn.init.constant_(module.expand.bias, 0.007)
    x = torch.ones(1, 8, 2, 2)
    with torch.autocast("cpu", torch.bfloat16):
        assert module(x).flatten()[0].item() == pytest.approx(1.0035, abs=1e-5)
    assert module.half().expand.bias.dtype == torch.float32
    assert module(x.half()).dtype == torch.float16


def test_descriptor_does_not_overflow_in_half():
    module = FrequencyAttention(8, 4, "fd", (56, 56), False, [(0, 0)]).half()
    assert module(torch.full((1, 8, 20, 20), 5000.0).half()).isfinite().all()
