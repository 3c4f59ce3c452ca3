import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from paddle_facekp import FacekpError
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.structures.schemes import get_scheme


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_annotations(tmp_path / "labels.csv", **options)

    return read


coordinates = (st.integers(-5000, -101) | st.integers(1, 300_000)).map(lambda hundredths: hundredths / 100)
faces = st.lists(
    st.lists(st.none() | st.tuples(coordinates, coordinates), min_size=3, max_size=3), max_size=4
)


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    faces=faces,
    marks=st.sampled_from([(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    header=st.sampled_from([None, ["", *"012345"], ["Image", "X1", "Y1", "X2", "Y2", "X3", "Y3"]]),
    title=st.sampled_from(["", "Faces of 2024", "Faces, by hand"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    bom=st.booleans(),
    quoted=st.booleans(),
)
def test_any_way_of_saving_gives_the_same_faces(
    tmp_path_factory, faces, marks, header, title, ending, bom, quoted
):
    faces, (separator, decimal) = [[(1.5, 2), (3, 4), (5, 6)], *faces], marks
    rows = [header] if header else []
    for number, face in enumerate(faces):
        cells = [str(value).replace(".", decimal) for point in face for value in point or ("", "")]
        rows.append([f"脸 {number}.JPG", *cells])
    lines = [separator.join(f'"{cell}"' if quoted else cell for cell in row) for row in rows]
    path = tmp_path_factory.mktemp("table") / "labels.csv"
    path.write_bytes(ending.join([title, *lines, ""]).encode("utf-8-sig" if bom else "utf-8"))
    read = read_annotations(path)
    assert_allclose(read.points, [[point or (np.nan, np.nan) for point in face] for face in faces])
    assert read.images == [path.with_name(f"脸 {number}.JPG") for number in range(len(faces))]


@pytest.mark.parametrize(
    "text",
    [
        "image,x0,x1,y0,y1\na.jpg,1,3,2,4",
        "y1,x1,y0,x0,file\n4,3,2,1,a.jpg",
        " image , part_0_x , part_0_y , part_1_x , part_1_y \n a.jpg ,1,2,3,4\n,,,,\n",
        ",0.00,1.00,2.00,3.00\na.jpg,1,2,3,4",
        "a.jpg,1,2,3,4,\n",
        "1\neye_x eye_y nose_x nose_y\na.jpg  1  2   3  4",
        "image,face_x,face_y,face_w,face_h,x0,y0,x1,y1\na.jpg,9,9,9,9,1,2,3,4",
    ],
)
def test_column_layouts(read, text):
    assert_array_equal(read(text).points, [[[1, 2], [3, 4]]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("image,x0,y0\n", "no rows"),
        ("image,x0,y0\na.jpg,1,2\n\nb.jpg,1,oops", r"row 4, column 3 \('y0'\): 'oops' is not"),
        ("image,x0,y0\na.jpg,1,inf", "row 2, column 3"),
        ("image,x0,y0\na.jpg,1,2\nb.jpg,1", "row 3: 2 cells"),
        ("image,x0,y0\na.jpg,1,5,2,5", "row 2: 5 cells"),
        ("image,x0,y0\na.jpg,1,", "only one coordinate"),
        ("image,x0,y0\na.jpg,1,2\n,3,4", "row 3.*empty"),
        ("image,x0,y0\na.jpg,1,2\nTotal,1,2", "row 3.*'Total' is not an image"),
        ("image;x0;y0\na.jpg;1,234;2", "'1,234' is not a plain number"),
        ('image,x0,y0\n"a.jpg,1,2\nb.jpg,1,2', "row 2: a quotation mark"),
        ("image,x0,y0,x1\na.jpg,1,2,3", "point '1' has no y column"),
        ("image,x0,y0,x0\na.jpg,1,2,3", "'x0' twice"),
        ("image,x0,y0\n脸.jpg,1,2".encode("gbk"), "save it as UTF-8"),
    ],
)
def test_errors_name_file_row_and_cause(read, text, cause):
    with pytest.raises(FacekpError, match=rf"labels\.csv.*{cause}"):
        read(text)


def test_names_choose_the_scheme_in_any_order_and_case(read):
    names = get_scheme(5).names[::-1]
    header = ",".join(f"{name.title()} {axis}" for name in names for axis in "XY")
    faces = read(f"image,{header}\na.jpg,4,9,3,9,2,9,1,9,0,9")
    assert faces.scheme == get_scheme(5)
    assert_array_equal(faces.points[0, :, 0], range(5))


def test_five_numbered_points_get_no_mirror_pairs_unless_asked(read):
    text = "a.jpg," + ",".join("1" * 10)
    assert read(text).scheme.mirror is None
    assert read(text, scheme="5").scheme == get_scheme(5)
    with pytest.raises(FacekpError, match="5 points per face, but scheme '68' has 68"):
        read(text, scheme=68)


def test_points_that_the_file_lacks_are_missing(read):
    points = read("image,nose_tip_x,nose_tip_y\na.jpg,1,2", scheme=5).points[0]
    assert_array_equal(points[2], [1, 2])
    assert np.isnan(np.delete(points, 2, axis=0)).all()


@pytest.mark.parametrize("sentinel", ["-1,-1", "0,0", "-999,-999", "-9999,5", "-1.0,-1.0"])
def test_sentinels_are_missing_points(read, sentinel):
    assert_array_equal(read(f"a.jpg,{sentinel},0,7,-1,-2").points, [[[np.nan] * 2, [0, 7], [-1, -2]]])


@pytest.mark.parametrize("points", ["nose_x,nose_y,chin_x,chin_y", "0,1,2,3", "p1_x,p1_y,p2_x,p2_y"])
@pytest.mark.parametrize(
    ("titles", "values"),
    [
        ("box_x1,box_y1,box_x2,box_y2", "10,20,40,60"),
        ("x1,y1,x2,y2", "10,20,40,60"),
        ("X_MIN,Y_MIN,X_MAX,Y_MAX", "10,20,40,60"),
        ("top,left,bottom,right", "20,10,60,40"),
        ("x,y,w,h", "10,20,30,40"),
        ("bboxX,bboxY,bboxWidth,bboxHeight", "10,20,30,40"),
        ("cx,cy,width,height", "25,40,30,40"),
    ],
)
def test_box_columns_are_not_points(read, points, titles, values):
    faces = read(f"image,{titles},{points}\na.jpg,{values},11,22,33,44")
    assert_array_equal(faces.points, [[[11, 22], [33, 44]]])
    assert_array_equal(faces.boxes, [[10, 20, 40, 60]])


@pytest.mark.parametrize(
    "titles",
    [
        "nose_x,nose_y,leftEyeX,leftEyeY",
        "xNose,yNose,EYEX,eyey",
        "nose (x),nose (y),eye_x_px,eye_y_px",
        "x1,y1,x2,y2",
        "Nose_x,nose_Y,x_eye,y_eye",
    ],
)
def test_point_titles(read, titles):
    assert_array_equal(read(f"index,image,year,{titles}\n0,a.jpg,1999,1,2,3,4").points, [[[1, 2], [3, 4]]])


FIVE_POINTS = np.array([[72, 80], [128, 82], [101, 110], [78, 140], [124, 141]])
FIVE_CELLS = " ".join(map(str, FIVE_POINTS.ravel()))


@pytest.mark.parametrize("box", ["47 153 50 166", "47 50 153 166", "47 50 106 116"])
@pytest.mark.parametrize("template", ["a.jpg {box} {points}", "a.jpg {points} {box}"])
def test_an_untitled_box_is_recognised(read, box, template):
    faces = read(template.format(box=box, points=FIVE_CELLS))
    assert_array_equal(faces.points, [FIVE_POINTS])
    assert_array_equal(faces.boxes, [[47, 50, 153, 166]])


def test_seven_untitled_points_are_no_box(read):
    assert read(f"a.jpg 60 80 140 82 {FIVE_CELLS}").points.shape == (1, 7, 2)


@pytest.mark.parametrize("header", ["", "image,x0,y0,v0,x1,y1,v1,x2,y2,v2\n"])
def test_visibility_columns(read, header):
    faces = read(f"{header}a.jpg,3,4,2,5,6,1,7,8,0")
    assert_array_equal(faces.points, [[[3, 4], [5, 6], [np.nan] * 2]])
    assert faces.covered.tolist() == [[False, True, False]]


@pytest.mark.parametrize(
    "text",
    [
        "1\nlefteye_x lefteye_y righteye_x righteye_y nose_x nose_y leftmouth_x leftmouth_y rightmouth_x "
        f"rightmouth_y\n000001.jpg {FIVE_CELLS}",
        f" net\\a.jpg {' '.join(map(str, FIVE_POINTS.T.ravel()))} 1 2 2 3",
    ],
    ids=["CelebA", "MTFL"],
)
def test_five_point_lists_get_the_builtin_scheme(read, text):
    faces = read(text)
    assert faces.scheme == get_scheme(5)
    assert_array_equal(faces.points, [FIVE_POINTS])


def test_names_without_a_suffix_or_in_another_case_are_found(read, tmp_path):
    (tmp_path / "jpg").mkdir()
    (image := tmp_path / "jpg" / "i000qa-fn.JPG").touch()
    assert read("name,tag,x00,y00\ni000qa-fn,0000,3,4").images == [image]
    assert read("I000QA-FN.jpg,3,4").images == [image]
    with pytest.raises(FacekpError, match=r"row 3.*no image is named 'Total'"):
        read("name,tag,x00,y00\ni000qa-fn,0000,3,4\nTotal,0,3,4")


@pytest.mark.parametrize(
    ("values", "repair"), [("0.2,0.3,0.6,0.7", "fractions"), ("-0.5,-0.3,0.6,0.7", "signed")]
)
def test_normalised_coordinates_are_refused_with_their_repair(read, values, repair):
    with pytest.raises(FacekpError, match=f"normalised.*--repair {repair}"):
        read(f"a.jpg,{values}")


@pytest.mark.parametrize(
    ("labels", "directories", "expected"),
    [
        ("youtube.csv", ["images", "out"], "images"),
        ("out.csv", ["images", "out"], "images"),
        ("mouth.csv", ["photos", "out"], None),
        ("holdout.csv", ["out"], None),
        ("faces.csv", ["faces", "originals"], None),
        ("training_frames.csv", ["test", "training"], "training"),
        ("latest.csv", ["test", "training"], None),
    ],
)
def test_the_image_directory_is_never_guessed_from_a_part_of_the_name(
    tmp_path, labels, directories, expected
):
    for directory in directories:
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.jpg").touch()
    (tmp_path / labels).write_text("a.jpg,3,4")
    if expected:
        assert read_annotations(tmp_path / labels).images == [tmp_path / expected / "a.jpg"]
    else:
        with pytest.raises(FacekpError, match="--images"):
            read_annotations(tmp_path / labels)


def test_68_points_in_another_order_do_not_inherit_mirror_pairs(read, tmp_path):
    points = read_annotations(make_practice_set(tmp_path / "practice", 4)).points

    def read_scheme(points, header=""):
        return read(
            header + "\n".join(",".join(["a.jpg", *map(str, face.ravel())]) for face in points)
        ).scheme

    assert read_scheme(points) == get_scheme(68)
    assert read_scheme(np.roll(points, -17, axis=1)).mirror is None
    titles = ",".join(f"own{index}a_{axis}" for index in range(68) for axis in "xy")
    assert read_scheme(points.transpose(0, 2, 1)).mirror is None
    (tmp_path / "a.jpg").write_bytes(next((tmp_path / "practice" / "images").iterdir()).read_bytes())
    assert read_annotations(tmp_path / "labels.csv", repair="xxyy").scheme == get_scheme(68)
    assert read_scheme(points, f"image,{titles}\n").mirror is None


def test_windows_paths_of_another_machine_are_found(read, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").touch()
    assert read("C:\\Users\\me\\photos\\a.jpg,1,2").images == [tmp_path / "photos" / "a.jpg"]


def test_two_possible_image_directories_need_a_choice(read, tmp_path):
    for directory in ("one", "two"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.jpg").touch()
    with pytest.raises(FacekpError, match="choose with --images"):
        read("a.jpg,1,2")
    assert read("a.jpg,1,2", images=tmp_path / "two").images == [tmp_path / "two" / "a.jpg"]


@pytest.mark.parametrize(
    ("files", "groups"),
    [
        ("Ann_Li_00 Ann_Li_11 Bo_00 Cy_3", ["Ann_Li", "Ann_Li", "Bo", "Cy"]),
        ("ann/smile ann/frown bo/smile cy/smile", ["ann", "ann", "bo", "cy"]),
        ("IMG_1 IMG_2 IMG_3 IMG_4", None),
    ],
)
def test_groups_come_from_directories_or_names(read, files, groups):
    faces = read("\n".join(f"{file}.jpg,1,2" for file in files.split()))
    assert faces.groups == (groups or list(map(str, faces.images)))


def test_a_person_column_is_the_group_however_it_is_typed(read):
    assert read("image,person,x0,y0\na.jpg,Ann,1,2\nb.jpg,ANN ,1,2").groups == ["Ann", "Ann"]
    assert read("image,subject,x0,y0\na.jpg,7,1,2\nb.jpg,,1,2").groups[0] == "7"


def test_kaggle_pixels_and_missing_labels(read):
    faces = read("nose_tip_x,nose_tip_y,Image\n0.5,1,0 1 2 255\n,,4 5 6 7")
    assert_array_equal(faces.load_image(0)[..., 0], [[0, 1], [2, 255]])
    assert_array_equal(faces.points, [[[0.5, 1]], [[np.nan, np.nan]]])
    with pytest.raises(FacekpError, match=r"row 2.*5 pixels"):
        read("nose_tip_x,nose_tip_y,Image\n0.5,1,0 1 2 3 4")


def test_drivface_finds_names_with_and_without_the_space(read, tmp_path):
    (tmp_path / "DrivImages").mkdir()
    files = [tmp_path / "DrivImages" / name for name in ("d_001_f .jpg", "d_002_lr.jpg", "d_003_f.jpg")]
    for file in files:
        file.touch()
    lines = ["fileName,subject,xF,yF,wF,hF,xRE,yRE,xLE,yLE,xN,yN,xRM,yRM,xLM,yLM"]
    lines += [f"{file.stem},4,10,20,30,40,0,1,2,3,4,5,6,7,8,9" for file in files]
    faces = read("\n".join(lines))
    assert (faces.images, faces.groups, faces.scheme) == (files, ["4"] * 3, get_scheme(5))
    assert_array_equal(faces.boxes[0], [10, 20, 40, 60])
    assert_array_equal(faces.points[0].ravel(), range(10))


@pytest.mark.parametrize(("middle", "box"), [("5 6 70 80 0 1 0 0 0 0 ", [5, 6, 70, 80]), ("", [np.nan] * 4)])
def test_wflw_in_its_published_layout(tmp_path, middle, box):
    image = tmp_path / "WFLW_images" / "0--Parade" / "p.jpg"
    labels = tmp_path / "WFLW_annotations" / "list_98pt_test" / "list_98pt_test.txt"
    for file in (image, labels):
        file.parent.mkdir(parents=True)
        file.touch()
    labels.write_text(" ".join(f"{n}.5" for n in range(196)) + f" {middle}0--Parade/p.jpg\n")
    faces = read_annotations(labels)
    assert (faces.images, faces.scheme) == ([image], get_scheme(98))
    assert_array_equal(faces.points.ravel(), np.arange(196) + 0.5)
    assert_array_equal(faces.boxes, [box])
    assert [name for name, mask in faces.attributes.items() if mask[0]] == ["expression"] * bool(middle)
    reduced = read_annotations(labels, scheme=68)
    assert_array_equal(reduced.points[0, [1, 36]], faces.points[0, [2, 60]])
