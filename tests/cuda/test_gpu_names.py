import pytest

from checks.cuda.gpus import cards, find_gpu
from checks.cuda.toolkits import driver_in, minimum_driver, oldest_driver, toolkit_supports


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("5090", "sm_120"), ("1080 Ti", "sm_61"), ("1080ti", "sm_61"), ("8xA100", "sm_80"), ("8 x H100", "sm_90"),
        ("2x4090", "sm_89"), ("A100x8", "sm_80"), ("a-100", "sm_80"), ("GRID A100D-40C", "sm_80"), ("970", "sm_52"),
        ("GRID V100DX-16Q", "sm_70"), ("Quadro P620", "sm_61"), ("NVIDIA RTX A400", "sm_86"), ("rtxa6000", "sm_86"),
        ("GeForce GTX 780M", "sm_30"), ("Radeon 780M", "gfx1103"), ("Tesla M4", "sm_52"), ("sm_107", "sm_107"),
        ("NVIDIA RTX 4000 SFF Ada Generation", "sm_89"), ("RTX 6000 Ada", "sm_89"), ("Quadro RTX 6000", "sm_75"),
        ("NVIDIA GeForce RTX 5060 Ti", "sm_120"), ("7900XTX", "gfx1100"), ("MI 300X", "gfx942"), ("H100NVL", "sm_90"),
        ("RX 6500 XT", "gfx1034"), ("AMD Radeon 680M", "gfx1035"), ("Ryzen AI 7 350", "gfx1152"), ("R9600D", "gfx1201"),
        ("Radeon Pro V520", "gfx1011"), ("Pro W5500", "gfx1012"), ("GeForce GTX 680M", "sm_30"),
    ],
)  # fmt: skip
def test_names_as_people_type_them_and_nvidia_smi_prints_them(name, target):
    assert find_gpu(name).target == target


@pytest.mark.parametrize("name", ["Apple M4", "M4", "Apple M4 Max", "Intel Arc Pro A40", "GeForce 7900 GTX", "8x"])
def test_other_hardware_is_not_taken_for_a_known_gpu(name):
    with pytest.raises(ValueError, match="not a GPU known here"):
        find_gpu(name)


def test_the_most_used_cards_come_first():
    gpus = map(find_gpu, ["sm_50", "sm_52", "sm_70", "sm_75"])
    assert cards(gpus).startswith("T4 (sm_75), V100 (sm_70)")


def test_a_gpu_needs_a_driver_that_knows_it():
    names = ["K80", "A100", "RTX 5090", "sm_107", "sm_130", "MI300X"]
    assert [oldest_driver(find_gpu(name)) for name in names] == [None, "450", "570", "615", "575", None]
    assert minimum_driver((13, 4), "linux-x86_64", ptx=True) == "615"
    assert toolkit_supports((13, 0), find_gpu("Rubin"))  # code for sm_100 runs on it


@pytest.mark.parametrize(
    ("typed", "driver"),
    [
        ("R525", "525"), (" 525 ", "525"), ("525.x", "525"), ("525.XX", "525"), ("550.54.*", "550.54"),
        ("Driver Version: 550.54.14", "550.54.14"),
        ("| NVIDIA-SMI 550.40.07  Driver Version: 550.54.14  CUDA Version: 12.4 |", "550.54.14"),
    ],
)  # fmt: skip
def test_a_driver_as_people_type_or_paste_it(typed, driver):
    assert driver_in(typed) == driver


@pytest.mark.parametrize("typed", ["12.4", "CUDA Version: 12.4", "latest", "", "55054", "550.54.beta"])
def test_what_is_no_driver_is_refused(typed):
    with pytest.raises(ValueError, match="not an NVIDIA driver"):
        driver_in(typed)
