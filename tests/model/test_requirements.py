from hypothesis import example, given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpumend.model.requirements import accepts, overlap, parse

versions = st.lists(st.integers(0, 12), min_size=2, max_size=3).map(lambda n: ".".join(map(str, n)))
clauses = st.tuples(st.sampled_from(["==", ">=", "<", "~=", "!="]), versions).map("".join)
specifiers = st.lists(clauses, min_size=1, max_size=2).map(",".join)


stages = st.sampled_from(["", ".dev20250101", "a0", "rc1", ".post1"])


@given(specifiers, versions, stages, st.sampled_from(["", "+cu126"]))
@example(">=2.7.0", "2.7.0", ".dev20250101", "")
def test_acceptance_is_packagings(specifier, version, stage, local):
    wanted = SpecifierSet(specifier).contains(version + stage, prereleases=True)
    assert accepts(specifier, version + stage + local) == wanted


@given(versions, stages)
def test_a_pin_overlaps_a_range_that_holds_it(version, stage):
    assert overlap(f"=={version}{stage}", "<99")
    assert not overlap(f"=={version}{stage}", ">=99")


@given(
    st.sampled_from(["torch", "Nvidia_cudnn.cu12"]),
    st.sampled_from(["{}", " ({})", "[a,b]{}", " {} "]),
    specifiers,
    st.sampled_from(["", '; extra == "cuda"', '; sys_platform == "linux"']),
)
def test_parsing_is_packagings(name, form, specifier, marker):
    line = name + form.format(specifier) + marker
    ours, theirs = parse(line), Requirement(line)
    assert (ours.name, SpecifierSet(ours.specifier)) == (
        canonicalize_name(theirs.name),
        theirs.specifier,
    )
    assert ours.optional == ("extra" in marker)
