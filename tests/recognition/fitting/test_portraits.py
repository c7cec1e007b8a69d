import pytest

from recognition.errors import InputError
from recognition.fitting.datasets import list_labeled_images

LABELS = "000001.jpg 7\n000002.jpg 18\n000003.jpg 7\n000004.jpg 2880\n000009.jpg 7\n"


def write_celeba(root, images, labels="identity_CelebA.txt", text=LABELS, suffix=".jpg"):
    (root / images).mkdir(parents=True, exist_ok=True)
    for number in range(1, 6):  # the fifth has no label, and the ninth label no photo
        (root / images / f"{number:06}{suffix}").touch()
    (root / labels).parent.mkdir(exist_ok=True)
    (root / labels).write_bytes(text.encode())


def list_people(directory):
    return [portrait.person for portrait in list_labeled_images(directory)]


@pytest.mark.parametrize(
    ("images", "labels", "suffix"),
    [
        ("Img/img_align_celeba", "Anno/identity_CelebA.txt", ".jpg"),
        ("Img/img_align_celeba_png", "Anno/identity_CelebA.txt", ".png"),
        ("Img/img_align_celeba", "Img/identity_CelebA.txt", ".jpg"),
        ("img_align_celeba", "identity_CelebA.txt", ".jpg"),
        ("renamed", "renamed/identity_CelebA.txt", ".jpg"),
    ],
)
def test_celeba_is_read_as_published(tmp_path, images, labels, suffix):
    write_celeba(tmp_path, images, labels, suffix=suffix)
    (tmp_path / "exclude-from-training.txt").write_text("18\n")
    expected = ["CelebA/7", "CelebA/7", "CelebA/2880"]
    assert list_people(tmp_path) == list_people(tmp_path / images) == expected


@pytest.mark.parametrize("first", ["\ufeff", "img label\n", "\ufeff5\nimage_id identity\n"])
def test_celebas_list_may_have_passed_through_an_editor(tmp_path, first):
    write_celeba(tmp_path, "img_align_celeba", text=(first + LABELS).replace("\n", "\r\n"))
    assert list_people(tmp_path) == ["CelebA/7", "CelebA/18", "CelebA/7", "CelebA/2880"]


def test_celeba_counts_each_photo_once_and_shares_nobody_with_another_set(tmp_path):
    write_celeba(tmp_path, "img_align_celeba")
    write_celeba(tmp_path, "img_align_celeba_png", suffix=".png")
    (tmp_path / "7").mkdir()
    (tmp_path / "7" / "000001.jpg").touch()
    assert list_people(tmp_path) == ["7", "CelebA/7", "CelebA/18", "CelebA/7", "CelebA/2880"]


@pytest.mark.parametrize(
    ("change", "message"), [({"labels": "other.txt"}, "is missing"), ({"text": "<p>"}, "no lines")]
)
def test_celeba_without_its_identities_is_refused(tmp_path, change, message):
    write_celeba(tmp_path, "Img/img_align_celeba", **change)
    with pytest.raises(InputError, match=f"identity_CelebA.txt.* {message}"):
        list_labeled_images(tmp_path)


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_lfw_and_utkface_are_read_as_published(tmp_path):
    utkface = "utk/25_1_2_20170116174525125.jpg.chip.jpg"
    create_files(tmp_path, "lfw/Ada/Ada_0001.jpg", "lfw/Out/Out_0001.jpg", utkface)
    (tmp_path / "exclude-from-training.txt").write_text("\ufeffOut\r\n")
    (tmp_path / "female_names.txt").write_text("Ada_0001.jpg\n")
    ada, other = list_labeled_images(tmp_path)
    assert (ada.person, ada.female, ada.age) == ("Ada", True, None)
    assert (other.female, other.get_age_range(), other.ethnicity) == (True, (25, 25), "Asian")


def test_all_age_faces_has_labels_and_counts_each_photo_once(tmp_path):
    for directory in ("aglined faces", "original images"):  # spelled as published
        create_files(tmp_path / directory, "07380A80.jpg", "07381A02.jpg")
    portraits = list_labeled_images(tmp_path)
    assert [(portrait.female, portrait.age) for portrait in portraits] == [(True, 80), (False, 2)]
    assert portraits[0].person != portraits[1].person


@pytest.mark.parametrize("image_directory", [".", "fairface-img-margin025-trainval"])
def test_fairface_has_age_ranges_and_one_person_for_each_photo(tmp_path, image_directory):
    names = ("train/1.jpg", "train/2.jpg", "train/3.jpg", "train/4.jpg", "val/1.jpg")
    create_files(tmp_path / image_directory, *names)
    header = "file,age,gender,race,service_test\n"
    (tmp_path / "fairface_label_train.csv").write_text(
        f"{header}train/1.jpg,50-59,Male,White,True\ntrain/2.jpg,more than 70,Female,Black,True\n"
        "train/3.jpg,03-Sep,Female,Indian,False\n"
    )
    (tmp_path / "fairface_label_val.csv").write_text(f"{header}val/1.jpg,3-9,Male,Black,False\n")
    portraits = list_labeled_images(tmp_path / image_directory)
    assert [(portrait.female, portrait.age, portrait.age_range) for portrait in portraits] == [
        (False, 54, (50, 59)),
        (True, 82, (70, 95)),
        (True, None, None),
        (None, None, None),
        (False, 6, (3, 9)),
    ]
    assert len({portrait.person for portrait in portraits}) == len(names)


def test_fairface_table_without_its_columns_is_refused(tmp_path):
    create_files(tmp_path, "train/1.jpg")
    (tmp_path / "fairface_label_train.csv").write_text("<html>\n<p>\n")
    with pytest.raises(InputError, match=r"fairface_label_train\.csv is no table"):
        list_labeled_images(tmp_path)
