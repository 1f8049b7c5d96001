import gzip
import io

import pandas as pd
import pytest

FRAME = pd.DataFrame({"a": [0.0, 1, 2, 4], "y": [1.0, 3, 5, 9]})
CSV = FRAME.to_csv(index=False).encode()


def upload(server, path, file, data=None, **params):
    return server.client.post(path, files={"file": file}, data=data, params=params)


@pytest.mark.parametrize(
    "file",
    [
        ("data.csv", CSV, "application/vnd.ms-excel"),
        ("data.CSV.gz", gzip.compress(CSV), "application/gzip"),
        ("data", CSV.replace(b",", b";").replace(b".", b","), "text/csv; decimal=comma"),
        ("data.parquet", FRAME.to_parquet(), "application/octet-stream"),
    ],
)
def test_a_form_goes_by_its_files_type_or_name(server, file):
    path = server.model()
    assert upload(server, path + "/learn", file, target="y").json()["learned"] == 4
    assert upload(server, path + "/fit", file, target="y").status_code == 200
    assert upload(server, path + "/predict", file).json()["predictions"] == pytest.approx([1, 3, 5, 9])


def test_forms_that_cannot_be_read(server):
    path = server.model() + "/fit"
    assert "tells its format" in upload(server, path, ("data.bin", CSV), target="y").text
    assert "?target=y" in upload(server, path, ("data.csv", CSV), {"target": "y"}).text
    assert "several files" in server.client.post(path, files=[("a", ("a.csv", CSV)), ("b", ("b.csv", CSV))]).text
    cut = b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.csv"\r\n\r\n' + CSV
    assert "no whole file" in server.send(path, cut, "multipart/form-data; boundary=b", target="y").text
    assert server.send(path, CSV, "multipart/form-data", target="y").status_code == 422


def test_a_sheet_by_name(server):
    with pd.ExcelWriter(sink := io.BytesIO()) as book:
        FRAME.to_excel(book, sheet_name="Old", index=False)
        FRAME.assign(y=-FRAME.a).to_excel(book, sheet_name="New", index=False)
    path, body = server.model(), sink.getvalue()
    server.post(path + "/fit", body, "application/xlsx", target="y", sheet="new")
    assert server.post(path + "/predict", {"X": [{"a": 7}]})["predictions"] == pytest.approx([-7])
    assert "'Old', 'New'" in server.send(path + "/fit", body, "application/xlsx", sheet="Other").text
    assert "Only a workbook" in server.send(path + "/fit", CSV, sheet="New").text


def test_a_model_remembers_that_its_libsvm_counts_from_zero(server):
    path = server.model()
    server.post(path + "/fit", "1\n3 0:1\n0 1:1\n2 0:1 1:1\n", "text/x-libsvm")
    assert server.post(path + "/predict", "0 1:5\n", "text/x-libsvm")["predictions"] == pytest.approx([-4])
    assert server.post(path + "/predict", {"X": [[0, 5]]})["predictions"] == pytest.approx([-4])
