import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.options import Options
from orchestrator.prepare import resolve_recipe
from search_spaces.candidates import HostModel, expand
from search_spaces.errors import InputError
from search_spaces.layers import Layer, LayerTable
from search_spaces.space import Axes, Space, load_space
from search_spaces.text import parse_yaml
from search_spaces.variants import VARIANTS

YOLO11N = LayerTable(
    layers=tuple(
        Layer(index=index, stride=stride, channels=channels, neck=False, block=True)
        for index, stride, channels in ((2, 4, 64), (4, 8, 128), (6, 16, 128), (8, 32, 256))
    )
)
CLEAN = "description: Größe\naxes:\n  variant: [ca]\n  stages: [[p3, p4]]\n  reduction: [8, 16]\n"


def found(imgsz=640, **axes):
    return expand(Axes.parse(axes, "axes"), HostModel(table=YOLO11N, imgsz=imgsz))


def test_ratios_at_the_floor_are_one_network():
    candidates = found(variant="ca", reduction=[4, 8, 16, 32, 64])
    assert [(candidate.name, candidate.aliases, candidate.hidden) for candidate in candidates] == [
        ("ca-r4", (), [32, 32, 64]),
        ("ca-r8", (), [16, 16, 32]),
        ("ca-r16", (), [8, 8, 16]),
        ("ca-r32", ("ca-r64",), [8, 8, 8]),
    ]


@pytest.mark.parametrize(
    "axes",
    [
        {"variant": "fca", "k": 1, "frequencies": ["LF", "TS", [[0, 0]], [[0, 0], [0, 0]]]},
        {"variant": "fca", "k": [2, 4], "frequencies": ["low", "bot"], "basis": "fr"},
        {"variant": "eca", "reduction": [4, 8], "k": [1, 2], "activation": ["relu", "hard-swish"]},
        {"variant": ["se", "SE"], "stages": [["p3", "p4"], ["P4", "4"]]},
    ],
)
def test_other_spellings_of_one_network_merge(axes):
    assert len(found(**axes)) == 1


@given(
    st.fixed_dictionaries(
        {"variant": st.lists(st.sampled_from(list(VARIANTS)), min_size=1, max_size=3)},
        optional={
            "reduction": st.lists(st.sampled_from([2, 8, 32, 64]), max_size=3),
            "k": st.lists(st.sampled_from([1, 2, 16]), max_size=2),
            "frequencies": st.lists(st.sampled_from(["low", "top", [[1, 2]]]), max_size=2),
            "init": st.lists(st.sampled_from(["paper", "identity"]), min_size=1, max_size=2),
        },
    )
)
def test_names_are_unique_and_order_changes_no_network(axes):
    candidates = found(**axes)
    names = [name for candidate in candidates for name in (candidate.name, *candidate.aliases)]
    assert len(names) == len(set(names))
    backwards = found(**{axis: values[::-1] for axis, values in axes.items()})
    assert sorted(candidate.network for candidate in candidates) == sorted(candidate.network for candidate in backwards)


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ({"variant": "fca", "reduction": 256}, "too few to reduce"),
        ({"variant": "fca", "k": 3}, "does not divide"),
        ({"variant": "fca", "k": 64}, "stops at K = 32"),
        ({"variant": "fca", "imgsz": 64, "stages": "p5"}, "always zero on the 2 × 2 map"),
        ({"variant": "fca", "frequencies": [[0, 0], [0, 1]]}, "not a set of pairs"),
        ({"variant": "fca", "frequencies": [[[0, 7]]]}, "from 0 to 6"),
        ({"variant": "ca", "stages": "neck_p3"}, "no stage 'neck_p3'"),
        ({"variant": "ca", "stages": [["p3", "4"]]}, "one layer twice"),
        ({"variant": "ca", "reduction": 0}, "reduction: Input should be greater than 0"),
        ({"variant": "ca", "reducton": 4}, "Did you mean 'reduction'"),
        ({"variant": "cbma"}, "Did you mean 'cbam'"),
        ({"variant": []}, "at least 1"),
        ({"variant": "fca", "reduction": list(range(1, 300)), "k": list(range(1, 300))}, "the limit is 20,000"),
    ],
)
def test_impossible_settings_are_refused(axes, words):
    with pytest.raises(InputError, match=words):
        found(**axes)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"---\n# mine\n{CLEAN}\n\nrecipe:\n".encode(),
        CLEAN.replace("[ca]", "CA").replace("p3", "'P3'").replace("16", '"16"').encode(),
    ],
)
def test_a_space_reads_the_same_however_it_is_saved(tmp_path, saved):
    (tmp_path / "clean.yaml").write_text(CLEAN)
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert load_space(tmp_path / "saved.yaml") == load_space(tmp_path / "clean.yaml")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 15))


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (CLEAN.encode("cp1252"), "line 1: the text is not UTF-8"),
        (CLEAN.replace("  ", "\t").encode(), "not tabs"),
        ((CLEAN + "  reduction: [4]\n").encode(), "line 6: 'reduction' is given twice"),
        ((CLEAN + "epochs: 3\n").encode(), "belongs under 'recipe:'"),
        ((CLEAN + "search: frequencies\n").encode(), r"needs variant: \[fca\]"),
        (b"", "key: value"),
        (b"a: " + b"[" * 100_000, "nest"),
        (b"a: " + b"[" * 30 + b"]" * 30, "nested deeper"),
        (b"a: &a [*a]", "levels"),
        (BOMB.encode(), "expands past"),
        (b"#" * 2**21, "larger than the limit"),
        (b"axes: !!python/object/apply:os.getcwd []", "Expected indented"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_space_names_its_cause(tmp_path, saved, words):
    (tmp_path / "space.yaml").write_bytes(saved)
    with pytest.raises(InputError, match=words):
        load_space(tmp_path / "space.yaml")


_VALUES = st.recursive(
    st.none() | st.sampled_from(["ca", "fca", "p3", "1", "-1", "low", "x", "", "²", "optuna"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["method", "x"]), inner, max_size=2),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from(list(Axes.model_fields)), _VALUES, max_size=2), _VALUES)
def test_any_values_give_candidates_or_an_input_error(axes, search):
    try:
        space = Space.parse({"axes": {"variant": "fca"} | axes, "search": search}, "space")
        assert expand(space.axes, HostModel(table=YOLO11N, imgsz=640))
    except InputError as error:
        assert "\n" not in str(error)


def test_scalars_stay_as_typed():
    assert parse_yaml("[yes, no, 007, 1e3, ~, 'null']", "") == ["yes", "no", "007", "1e3", None, "null"]


def recipe_from(*assignments, **space):
    return resolve_recipe(
        Options("", data="d", assignments=list(assignments)), Space(axes={"variant": "ca"}, recipe=space)
    )


def test_the_command_line_overrides_the_space():
    recipe = recipe_from("lr0=1e-3", "freeze=[0, 2]", "amp=False", "optimizer=adamw", lr0="0.1", epochs="7")
    assert (recipe.lr0, recipe.freeze, recipe.amp, recipe.optimizer, recipe.epochs) == (
        0.001,
        ("0", "2"),
        "fp32",
        "AdamW",
        7,
    )


@pytest.mark.parametrize(
    ("assignment", "words"),
    [
        ("time=2", "'time' is refused"),
        ("patience=10", "'patience' is refused"),
        ("batch=-1", "automatic batch"),
        ("batch=0.6", "automatic batch"),
        ("lr0=0.01", "optimizer=auto would ignore lr0"),
        ("mosiac=0", "Did you mean 'mosaic'"),
        ("multi_scale=0.5", "not a setting that attnsweep honours"),
        ("imgsz=100", "multiple of 32"),
        ("box=nan", "finite"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_setting_is_honoured_or_refused(assignment, words):
    with pytest.raises(InputError, match=words):
        recipe_from(assignment)
