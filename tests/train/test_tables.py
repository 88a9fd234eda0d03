"""Label files as spreadsheets save them."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agelens_train.datasets.columns import Columns
from agelens_train.datasets.labels import parse_age
from agelens_train.datasets.portraits import read_portraits
from agelens_train.datasets.scenes import read_scenes
from agelens_train.datasets.splits import ALWAYS_TRAINED, with_folds
from agelens_train.datasets.unlabelled import read_unlabelled
from agelens_train.errors import DataError

CLEAN = "file,age,gender\nsub/Zoé.jpg,4.5,female\nb.jpg,20-29,male\nc.jpg,70,\n"
EXPECTED = [("Zoé.jpg", 4.5, 4.5, 0), ("b.jpg", 20, 29, 1), ("c.jpg", 70, 70, -1)]
SAVED = {
    "clean": CLEAN.encode(),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "Windows code page": CLEAN.encode("cp1252"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5").encode(),
    "quoted decimal comma": CLEAN.replace("4.5", '"4,5"').encode(),
    "title rows": ("sep=,\nAges; of my photos,,\n,,\n" + CLEAN + ",,\n\n").encode(),
    "other spellings": CLEAN.replace("file,age,gender", " File Name , AGE (years),Sex").replace("female", "F").encode(),
    "Windows paths": CLEAN.replace("sub/", "sub\\").replace("b.jpg", "C:\\Users\\me\\b.jpg").encode(),
    "accents as macOS stores them": CLEAN.replace("é", "e\u0301").encode(),
    "long dash": CLEAN.replace("20-29", "20 \u2013 29").encode(),
    "index column": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())).encode(),
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("sub/Zoé.jpg", "b.jpg", "c.jpg"):
        (tmp_path / name).touch()

    def read(content):
        (tmp_path / "labels.csv").write_bytes(content)
        rows, skipped, _ = read_portraits([tmp_path / "labels.csv"])
        return [(row.path.name, row.low, row.high, row.gender) for row in rows.fillna(-1).itertuples()], skipped

    return read


@pytest.mark.parametrize("form", SAVED)
def test_each_form_reads_the_same(read, form):
    assert read(SAVED[form]) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("gone.jpg,3,F", "no file 'gone.jpg'"),
        ("c.jpg,,F", "age is missing"),
        ("c.jpg,Oct-19,F", "is a date"),
        ("c.jpg,1985,F", "0 to 120"),
        ("c.jpg,-4,F", "neither a number"),
        ("c.jpg,4,5,F", "more cells"),
        ("c.jpg,4,x", "gender 'x'"),
        ("b.jpg,4,F", "more than once"),
    ],
)
def test_a_bad_row_is_listed_with_its_reason(read, row, reason):
    rows, (skipped,) = read(f"file,age,gender\nb.jpg,9,M\n{row}\n".encode())
    assert rows == [("b.jpg", 9, 9, 1)]
    assert reason in skipped.reason


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file,age,gender\nb.jpg,9,1\n", "line 2: the gender '1' is ambiguous"),
        (b"b.jpg,9\n", "header row"),
        (b"", "header row"),
        (b"file,age,age\nb.jpg,9,8\n", "could both be the age"),
        (b"file,age\nx.jpg,9\n", "no file 'x.jpg'"),
        (b'file,age\nc.jpg,3\n"b.jpg,9\nc.jpg,5\n', "quote"),
    ],
)
def test_an_unusable_table_names_the_cause(read, content, cause):
    with pytest.raises(DataError, match=cause):
        read(content)


@given(st.text("0123456789+-,. toy<>", max_size=8))
def test_any_cell_is_a_sound_age_or_refused(cell):
    try:
        low, high = parse_age(cell)
    except ValueError as error:
        assert "age" in str(error)
    else:
        assert 0 <= low <= high <= 120


def test_folders_in_their_own_naming(tmp_path):
    names = [
        "001A43b.JPG",
        "07380A80.jpg",
        "07381A02.jpg",
        "26_0_2_20170104023102422.jpg.chip.jpg",
        "61_1_20170109142408075.jpg",
    ]
    for name in [*names, "holiday.jpg"]:
        (tmp_path / name).touch()
    rows, (skipped,), _ = read_portraits([tmp_path])
    assert rows["low"].tolist() == [43, 80, 2, 26, 61]
    np.testing.assert_array_equal(rows["gender"], [math.nan, 0, 1, 1, 0])
    assert (rows["group"][0], rows["ethnicity"][3]) == ("001", "asian")
    assert skipped.where.endswith("holiday.jpg")


@pytest.mark.parametrize("count", [200, 3000])
def test_groups_and_near_duplicates_share_a_fold_and_test_rows_leak_nowhere(count):
    random = np.random.default_rng(0)
    signatures = random.normal(size=(count, 225))
    signatures[1::4] = signatures[::4] + random.normal(0, 0.05, (count // 4, 225))
    rows = pd.DataFrame({"number": range(count), "signature": list(signatures), "source": "mine", "split": ""})
    rows["group"] = [str(number // 4) if number % 4 > 0 else "" for number in range(count)]
    rows.loc[0, "split"] = "test"
    folded = with_folds(rows)
    assert folded["number"].min() == 4
    assert (folded.groupby(folded["number"] // 4)["fold"].nunique() == 1).all()
    assert set(folded["fold"]) == ({0, 1, 2, 3, 4} if count == 200 else {0, ALWAYS_TRAINED})


def people_in(folder, content, **options):
    (folder / "labels.csv").write_text(content)
    rows, _, columns = read_portraits([folder / "labels.csv"], **options)
    return rows["group"].tolist(), columns["labels"]


@pytest.mark.parametrize("heading", ["group", "Participant", "Name", "Subject ID", "patient_no", "Person #", "ID"])
def test_the_usual_headings_name_the_person(read, tmp_path, heading):
    content = f"Photo,{heading},Age,Notes\nb.jpg,Ann,9,\nc.jpg,ann ,10,\nsub/Zoé.jpg,Bo,3,\n"
    columns = Columns({"file": "Photo", "age": "Age", "group": heading}, ["Notes"])
    assert people_in(tmp_path, content) == (["ann", "ann", "bo"], columns)


@pytest.mark.parametrize(
    ("content", "people"),
    [
        ("name,age\nb.jpg,9\nc.jpg,8\n", ["", ""]),
        ("name,age,patient\nb.jpg,9,7\nc.jpg,8,7\n", ["7", "7"]),
        ("name,path,age\nb,b.jpg,9\nZoé.jpg,sub\\Zoé.jpg,8\n", ["", ""]),
        ("id,file,age\n1,b.jpg,9\n2,c.jpg,8\n", ["", ""]),
        ("name,subject id,file,age\nAnn,1,b.jpg,9\nAnn,2,c.jpg,8\n", ["1", "2"]),
        ("group,name,file,age\n,Ann,b.jpg,9\n,Ann,c.jpg,8\n", ["ann", "ann"]),
    ],
)
def test_a_file_s_name_or_a_row_s_number_is_no_person(read, tmp_path, content, people):
    assert people_in(tmp_path, content)[0] == people


def test_the_user_can_name_the_person_s_column(read, tmp_path):
    content = "file,age,group,Tn 番号\nb.jpg,9,control,x\nc.jpg,8,control,y\n"
    assert people_in(tmp_path, content, person="tn 番号")[0] == ["x", "y"]
    with pytest.raises(DataError, match="'who', but the columns are: file, age, group, Tn 番号"):
        people_in(tmp_path, content, person="who")


@pytest.mark.parametrize("form", SAVED)
def test_unlabelled_photos_are_listed_in_the_same_forms(read, tmp_path, form):
    (tmp_path / "list.csv").write_bytes(SAVED[form])
    assert read_unlabelled(tmp_path / "list.csv") == (
        [tmp_path / name for name in ("sub/Zoé.jpg", "b.jpg", "c.jpg")],
        [],
    )


def test_unlabelled_photos_are_the_train_rows_and_a_missing_one_is_listed(read, tmp_path):
    (tmp_path / "list.csv").write_text("File;Split\nb.jpg;Train\nc.jpg;Test\ngone.jpg;\nb.jpg;\n")
    photos, (skipped,) = read_unlabelled(tmp_path / "list.csv")
    assert (photos, skipped.where) == ([tmp_path / "b.jpg"], "list.csv line 4")


def test_scenes_of_every_split_can_be_read(tmp_path):
    (tmp_path / "scenes.csv").write_text(
        "file,x,y,width,height,invalid,split\na.jpg,1,1,9,9,0,train\nb.jpg,1,1,9,9,0,test\n"
    )
    assert [len(read_scenes(tmp_path / "scenes.csv", split)) for split in ("test", "all")] == [1, 2]
