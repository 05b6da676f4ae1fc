from replay import LongLife


def test_a_full_cell_and_ten_thousand_samples_fit_96k_without_growth(program, micropython, tmp_path):
    printed = micropython(*LongLife(tmp_path, 63, program("mpy-cross")).arguments(96))
    lines = [line.split() for line in printed.splitlines()]
    used = [int(line[1]) for line in lines if line[0] == "heap"]
    assert len(used) == 10
    assert max(used[5:]) <= max(used[:5]) + 256
    assert int(lines[-2][1]) >= 252
    assert lines[-1] == ["names", "temperature", "humidity", "light", "co2"]
