import numpy as np
import pytest

from paddle_facekp import FacekpError
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.data.submission import write_submission


def make_kaggle_test_set(directory, ids, side):
    (directory / "test.csv").write_text("ImageId,Image\n" + "".join(f"{n},{'7 ' * side**2}\n" for n in ids))
    return read_annotations(directory / "test.csv")


@pytest.fixture
def submit(tmp_path):
    def submit(points, *lookup):
        (tmp_path / "lookup.csv").write_text("\n".join(["RowId,ImageId,FeatureName,Location", *lookup]))
        test_set = make_kaggle_test_set(tmp_path, [9, 4], 96)
        write_submission(tmp_path / "out.csv", points, test_set, tmp_path / "lookup.csv")
        return (tmp_path / "out.csv").read_text().split()

    return submit


def test_rows_are_matched_by_image_id_and_clipped_to_the_image(submit):
    points = np.arange(60.0).reshape(2, 15, 2)
    points[0, 0] = -3, 200
    lookup = "1,4,nose_tip_y,", "2,9,nose_tip_x,", "3,9,left_eye_center_x,", "4,9,left_eye_center_y,"
    assert submit(points, *lookup) == ["RowId,Location", "1,51.0000", "2,20.0000", "3,0.0000", "4,96.0000"]


@pytest.mark.parametrize(
    ("points", "row", "cause"),
    [
        (np.zeros((2, 15, 2)), "1,5,nose_tip_x,", "row 2.*the id 5"),
        (np.zeros((2, 15, 2)), "1,4,chin_x,", "has no 'chin_x'"),
        (np.zeros((2, 68, 2)), "1,4,nose_tip_x,", "shape"),
        (np.full((2, 15, 2), np.nan), "1,4,nose_tip_x,", "NaN or Inf"),
    ],
)
def test_invalid_input_is_refused(submit, points, row, cause):
    with pytest.raises(FacekpError, match=cause):
        submit(points, row)


def test_kaggles_own_lookup_table_gives_the_rows_of_its_sample(real_data, tmp_path):
    kaggle, test_set = real_data / "formats/kaggle", make_kaggle_test_set(tmp_path, range(1, 1784), 2)
    write_submission(tmp_path / "out.csv", np.ones((1783, 15, 2)), test_set, kaggle / "IdLookupTable.csv")
    sample = (kaggle / "SampleSubmission.csv").read_text().replace(",0", ",1.0000")
    assert (tmp_path / "out.csv").read_text().split() == sample.split()
