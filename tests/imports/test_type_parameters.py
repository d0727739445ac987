from tests.imports.programs import faults


def test_the_type_parameters_of_a_function_that_importing_calls_are_not_undefined():
    program = "def state[T](name):\n    global made\n    made = list[T]\n    import os\n\nstate('x')\n"
    assert faults(program, python="3.12") == []
