import pytest

from checks.imports.roots import default_modules, user_modules


@pytest.mark.parametrize(
    ("package", "paths", "modules"),
    [
        ("torch", "torch/__init__.py torch/nn/__init__.py functorch/__init__.py", "torch"),
        ("pyqt6", "PyQt6/__init__.py PyQt6/QtCore.abi3.so", "PyQt6"),
        ("pyyaml", "yaml/__init__.py _yaml/__init__.py tests/__init__.py setup.py", "yaml"),
        ("attrs-nightly", "attr/__init__.py attrs/__init__.py", "attr attrs"),
        ("typing-extensions", "typing_extensions.py", "typing_extensions"),
        ("ujson", "ujson.cp312-win_amd64.pyd", "ujson"),
        ("zope-interface", "zope/interface/__init__.py zope/interface/common/__init__.py", "zope.interface"),
        ("protobuf", "google/protobuf/__init__.py google/_upb/_message.abi3.so", "google.protobuf"),
        ("cloud-storage", "cloud/storage/__init__.py cloud/_storage/__init__.py", "cloud.storage"),
        ("cublas", "nvidia/cublas/lib/libcublas.so.12 cublas.libs/libm.so", ""),
        ("tool", "data/generate.py", ""),  # a script among data files is no module
    ],
)
def test_default_modules(package, paths, modules):
    assert default_modules(package, paths.split()) == modules.split()


@pytest.mark.parametrize(
    ("package", "modules"),
    [("cupy", ["cupy"]), ("tensorflow-gpu", ["tensorflow"]), ("pytorch-gpu", ["torch"]), ("nccl", [])],
)
def test_a_metapackage_stands_for_the_packages_named_after_it(package, modules):
    install = {
        "cupy": [],
        "cupy-core": ["cupy/__init__.py", "cupyx/__init__.py"],
        "tensorflow": [],
        "tensorflow-base": ["tensorflow/__init__.py"],
        "tensorflow-estimator": ["tensorflow_estimator/__init__.py"],
        "pytorch": ["torch/__init__.py"],
    }
    assert user_modules(package, install) == modules
