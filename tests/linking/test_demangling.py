import pytest

from checks.context.library_findings import bare_name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("ncclCommSplit", "ncclCommSplit"),
        ("_ZN3c105checkEi@V1", "c10::check"),
        ("_ZTVN3c105ErrorE", "vtable for c10::Error"),
        ("_ZNK2at6Tensor4itemIfEET_v", "at::Tensor::item"),
        (
            "?name@Node@torch@@UEBA?AV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@XZ",
            "torch::Node::name",
        ),
    ],
)
def test_a_bare_name_has_no_types(symbol, name):
    assert bare_name(symbol) == name
