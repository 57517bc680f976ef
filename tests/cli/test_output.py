from console.cli.output import table


def test_a_table_lines_up_whatever_its_cells_hold_and_reads_no_markup():
    rows = [(1, "[bold]a[/] :smile:", ""), (22, "茶\n\ttea\x1b[2J", "x")]
    assert table(["Run", "Loop", ""], rows, "None.").splitlines() == [
        "Run  Loop",
        "1    [bold]a[/] :smile:",
        "22   茶 tea[2J           x",
    ]
    assert table(["Run"], [], "None.") == "None."


def test_a_table_is_never_cut_wrapped_or_coloured(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    long = "word " * 2000 + "end"
    assert table(["Why", "Id"], [(long, "a" * 64)], "").splitlines()[1] == f"{long}  {'a' * 64}"
