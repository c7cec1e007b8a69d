from recognition.formatting import encode_csv


def test_encode_csv_escapes_formulas_and_keeps_numbers():
    rows = [{"name": "=1+1", "score": -1.5}, {"name": "Zoë, \udcff", "note": "-1", "score": None}]
    expected = "\ufeffscore,name,note\r\n-1.5,'=1+1,\r\n,\"Zoë, ?\",'-1\r\n"
    assert encode_csv(iter(rows), ["score"]) == expected.encode()
