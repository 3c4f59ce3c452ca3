import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat

from paddle_facekp import FacekpError
from paddle_facekp.data.check import require_images
from paddle_facekp.data.readers import find_label_sets, read_annotations
from paddle_facekp.files import write_text
from paddle_facekp.images import write_image
from paddle_facekp.structures.schemes import get_scheme

MISSING = [np.nan, np.nan]


@pytest.fixture
def read(tmp_path):
    def read(name, contents, **options):
        write_text(tmp_path / name, contents if isinstance(contents, str) else json.dumps(contents))
        return read_annotations(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("text", ["version: 1\nn_points:  2\n{\n1 1\n3.5 5\n}", "1 1\r\n\r\n3.5\t5\r\n"])
def test_pts_starts_at_one(read, text):
    assert_array_equal(read("a.pts", text).points, [[[0, 0], [2.5, 4]]])


def test_pts_faces_of_one_image_share_its_image_and_group(tmp_path):
    for name in (
        "a.PNG",
        "a_1.pts",
        "a_2.pts",
        "134212_1.jpg",
        "134212_1.pts",
        "134212_2.jpg",
        "134212_2.pts",
    ):
        write_text(tmp_path / name, "1 2")
    faces = read_annotations(tmp_path)
    assert [image.name for image in faces.images] == ["134212_1.jpg", "134212_2.jpg", "a.PNG", "a.PNG"]
    assert faces.groups[0] == faces.groups[1] != faces.groups[2] == faces.groups[3]


@pytest.mark.parametrize("names", [("trainset/a.pts", "testset/b.pts"), ("train.csv", "test.csv")])
def test_training_and_test_labels_are_never_read_as_one(tmp_path, names):
    for name in names:
        write_text(tmp_path / name, "1 2")
    with pytest.raises(FacekpError, match="2 sets of labels"):
        read_annotations(tmp_path)


def test_dlib_orders_parts_by_name_and_counts_both_ends_of_a_box(read):
    faces = read(
        "a.xml",
        """<dataset><images><image file='none.jpg'/><image file='a.jpg'>
        <box top='2' left='1' width='10' height='20'>
        <part name='02' x='5' y='6'/><part name='00' x='1' y='2'/></box>
        <box top='0' left='0' width='5' height='5' ignore='1'/></image></images></dataset>""",
    )
    assert_array_equal(faces.points, [[[1, 2], MISSING, [5, 6]], [MISSING] * 3])
    assert_array_equal(faces.boxes[0], [1, 2, 10, 21])
    assert faces.ignored.tolist() == [False, True]
    assert [image.name for image in faces.background_images] == ["none.jpg"]


def make_coco(*records):
    images = [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "none.jpg"}]
    return {"images": images, "annotations": [{"image_id": 1, **record} for record in records]}


def test_coco_visibility(read):
    faces = read("a.json", make_coco({"keypoints": [0, 0, 0, 1, 2, 1, 3, 4, 2]}))
    assert_array_equal(faces.points, [[MISSING, [1, 2], [3, 4]]])
    assert faces.covered.tolist() == [[False, True, False]]


def test_coco_boxes_alone(read):
    faces = read("a.json", make_coco({"bbox": [1, 2, 3, 4]}, {"bbox": [0, 0, 9, 9], "iscrowd": 1}))
    assert faces.points.shape == (2, 0, 2)
    assert_array_equal(faces.get_face_boxes(), [[1, 2, 4, 6], [0, 0, 9, 9]])
    assert faces.ignored.tolist() == [False, True]
    assert [image.name for image in faces.background_images] == ["none.jpg"]


def make_labelme(*shapes):
    keys = ("shape_type", "label", "points", "group_id")
    return {"imagePath": "..\\a.jpg", "shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes]}


@pytest.mark.parametrize(
    "shapes",
    [
        [("point", "eye", [[1, 2]], 0), ("point", "Eye", [[51, 2]], 1), ("point", "nose", [[3, 4]], 0)],
        [
            ("rectangle", "face", [[9, 9], [0, 0]]),
            ("rectangle", "face", [[50, 0], [59, 9]]),
            *[("point", "eye", [[51, 2]]), ("point", "eye", [[1, 2]]), ("point", "nose", [[3, 4]])],
        ],
    ],
    ids=["by group", "by rectangle"],
)
def test_labelme_points_find_their_face(read, tmp_path, shapes):
    faces = read("labels/a.json", make_labelme(*shapes))
    assert (faces.scheme.names, faces.images) == (("eye", "nose"), [tmp_path / "a.jpg"] * 2)
    assert_array_equal(faces.points, [[[1, 2], [3, 4]], [[51, 2], MISSING]])


def test_labelme_numbers_are_in_order_of_value(read):
    faces = read("a.json", make_labelme(*[("point", str(n), [[n, 0]]) for n in range(68, 0, -1)]))
    assert faces.scheme.name == "68"
    assert_array_equal(faces.points[0, :, 0], range(1, 69))


def test_unordered_names_are_not_matched_to_a_scheme_by_position(read):
    with pytest.raises(FacekpError, match="unknown point 'a'"):
        read("a.json", make_labelme(*[("point", name, [[1, 2]]) for name in "abcde"]), scheme=5)


def make_cvat(shapes):
    return f"<annotations><version>1.1</version><image id='0' name='a.jpg'>{shapes}</image></annotations>"


def test_cvat_skeleton(read):
    skeleton = """<skeleton label='face'><points label='2' outside='1' points='9,9'/>
        <points label='1' outside='0' occluded='1' points='1.5,2'/></skeleton>"""
    faces = read("a.xml", make_cvat(2 * skeleton + "<tag label='indoors'/>"))
    assert_array_equal(faces.points, [[[1.5, 2], MISSING]] * 2)
    assert faces.covered.tolist() == [[True, False]] * 2


def test_cvat_shape_of_points_is_a_face(read):
    faces = read(
        "a.xml", make_cvat("<points label='face' points='1,2;3,4'/><points label='face' points='5,6;7,8'/>")
    )
    assert_array_equal(faces.points, [[[1, 2], [3, 4]], [[5, 6], [7, 8]]])


@pytest.fixture
def image(tmp_path):
    """a.jpg, 200 wide and 100 high."""
    write_image(tmp_path / "a.jpg", np.zeros((100, 200, 3), np.uint8))
    return tmp_path / "a.jpg"


def test_a_name_that_starts_like_a_licence_is_a_label_file(tmp_path):
    for name in ("license_photo.pts", "readme_1.pts", "LICENSE.txt"):
        write_text(tmp_path / name, "3 4")
    assert len(read_annotations(tmp_path)) == 2


def test_coco_keeps_only_the_face_category(read):
    document = make_coco({"bbox": [1, 2, 3, 4], "category_id": 1}, {"bbox": [5, 5, 9, 9], "category_id": 2})
    document["categories"] = [{"id": 1, "name": "Human face"}, {"id": 2, "name": "car"}]
    assert_array_equal(read("a.json", document).boxes, [[1, 2, 4, 6]])
    assert len(read("a.json", {**document, "annotations": document["annotations"][1:]})) == 0
    document["categories"][0]["name"] = "surface"
    with pytest.raises(FacekpError, match="classes car, surface"):
        read("a.json", document)


def test_coco_whole_body_gives_its_face_points(read):
    person = {"keypoints": [9, 9, 2], "bbox": [0, 0, 99, 99], "face_box": [1, 2, 3, 4]}
    faces = read(
        "a.json",
        make_coco(
            {**person, "face_valid": True, "face_kpts": [3, 4, 0.7, 5, 6, 0]},
            {**person, "face_valid": False, "face_kpts": [0] * 6, "image_id": 2},
        ),
    )
    assert_array_equal(faces.points, [[[3, 4], MISSING]])
    assert (faces.boxes.tolist(), faces.background_images) == ([[1, 2, 4, 6]], [])


def test_coco_one_pixel_boxes_are_points(read):
    document = make_coco({"bbox": [3, 4, 1, 1], "category_id": 1}, {"bbox": [5, 6, 1, 1], "category_id": 2})
    faces = read("a.json", {**document, "categories": [{"id": 1, "name": "eye"}, {"id": 2, "name": "nose"}]})
    assert (faces.scheme.names, faces.points.tolist()) == (("eye", "nose"), [[[3, 4], [5, 6]]])


def test_a_stated_size_scales_the_labels_unless_the_aspect_differs(read, image):
    document = make_coco({"keypoints": [10, 20, 2], "bbox": [5, 5, 10, 20]})
    document["images"][0].update(width=100, height=50)
    faces = read("a.json", document)
    assert (faces.points.tolist(), faces.boxes.tolist()) == ([[[20, 40]]], [[10, 10, 30, 50]])
    assert read("a.csv", "image,width,height,x0,y0\na.jpg,100,50,10,20").points.tolist() == [[[20, 40]]]
    document["images"][0].update(width=100, height=100)
    with pytest.raises(FacekpError, match=r"states 100x100 for .*a\.jpg, which is 200x100"):
        read("a.json", document)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_in_stored_pixels_follow_the_exif_orientation(read, tmp_path, orientation):
    pixels, exif = np.zeros((30, 50), np.uint8), Image.Exif()
    pixels[7, 11], exif[274] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    box = "<box top='7' left='11' width='1' height='1'><part name='0' x='11' y='7'/></box>"
    sets = [read("a.xml", f"<dataset><images><image file='a.png'>{box}</image></images></dataset>")]
    if orientation >= 5:  # only these change the size that a file states
        document = make_coco({"keypoints": [11, 7, 2], "bbox": [11, 7, 0, 0]})
        sets.append(
            read(
                "a.json", {**document, "images": [{"id": 1, "file_name": "a.png", "width": 50, "height": 30}]}
            )
        )
    for faces in sets:
        (y,), (x,) = np.nonzero(faces.load_image(0)[..., 0])
        assert (faces.points.tolist(), faces.boxes.tolist()) == ([[[x, y]]], [[x, y, x, y]])


def test_labelme_follows_a_renamed_image_and_skips_unrelated_json(tmp_path, image):
    write_text(
        tmp_path / "a.json",
        json.dumps({**make_labelme(("point", "eye", [[3, 4]])), "imagePath": "IMG_1.jpg"}),
    )
    write_text(tmp_path / "info.json", "{}")
    assert read_annotations(tmp_path).images == [image]


def test_cvat_points_of_one_label_are_numbered(read):
    faces = read("a.xml", make_cvat("".join(f"<points label='p' points='{x},9'/>" for x in (5, 3, 4))))
    assert faces.points[..., 0].tolist() == [[5, 3, 4]]


@pytest.mark.parametrize("second_label", ["1", "0"])
def test_cvat_skeletons_of_different_labels_are_parts_of_a_face(read, second_label):
    skeletons = f"""<skeleton label='eyes'><points label='0' points='1,2'/></skeleton>
        <skeleton label='mouth'><points label='{second_label}' points='3,4'/></skeleton>"""
    assert read("a.xml", make_cvat(skeletons)).points.tolist() == [[[1, 2], [3, 4]]]


def test_cvat_rotates_a_box_about_its_centre_and_skips_other_classes(read):
    boxes = """<box label='face' xtl='10' ytl='20' xbr='50' ybr='40' rotation='90'/>
        <box label='car' xtl='0' ytl='0' xbr='9' ybr='9'/>"""
    assert_allclose(read("a.xml", make_cvat(boxes)).boxes, [[20, 10, 40, 50]])


def make_region(key, value, **fields):
    return {"id": key, "original_width": 200, "original_height": 100, "value": value, **fields}


@pytest.mark.parametrize(
    "url", ["/data/upload/1/0a1b2c3d-a.jpg", "/data/local-files/?d=my%20set/a.jpg", "s3://bucket/a.jpg?key=1"]
)
def test_label_studio_reads_the_last_annotation_in_percent(read, image, url):
    result = [
        make_region(
            "b", {"x": 30, "y": 10, "width": 20, "height": 40, "rotation": 90, "rectanglelabels": ["Face"]}
        ),
        make_region("p", {"x": 10, "y": 20, "width": 1, "keypointlabels": ["nose"]}, parentID="b"),
        make_region("c", {"choices": ["indoors"]}),
    ]
    annotations = [{"result": []}, {"result": result}, {"result": [], "was_cancelled": True}]
    unreviewed = {"data": {"image": "b.jpg"}, "annotations": [], "predictions": [{"result": result}]}
    faces = read("export.json", [{"data": {"image": url}, "annotations": annotations}, unreviewed])
    assert (faces.images, faces.points.tolist(), faces.background_images) == ([image], [[[20, 20]]], [])
    assert_allclose(faces.boxes, [[20, 10, 60, 50]])


def test_label_studio_json_min(read, image):
    task = {
        "id": 1,
        "annotation_id": 1,
        "img": "a.jpg",
        "kp": [{"x": 10, "y": 20, "keypointlabels": ["nose"]}],
    }
    assert read("export.json", [task]).points.tolist() == [[[20, 20]]]


@pytest.fixture
def yolo_root(tmp_path):
    for split, line in [
        ("train", "0 .5 .5 .2 .4 .1 .2 2 .3 .4 1 0 0 0\n1 .5 .5 .1 .1"),
        ("val", "0 .5 .5 .2 .4" + " .5 .5 2" * 3),
    ]:
        write_image(tmp_path / split / "images" / "a.png", np.zeros((100, 200, 3), np.uint8))
        write_text(tmp_path / split / "labels" / "a.txt", line)
    write_image(tmp_path / "train" / "images" / "none.png", np.zeros((9, 9, 3), np.uint8))
    config = "train: ../train/images\nval: ../val/images\nnames: [face, car]\n"
    config += "kpt_shape: [3, 3]\nflip_idx: [1, 0, 2]"
    write_text(tmp_path / "data.yaml", config)
    return tmp_path


@pytest.mark.parametrize("path", ["data.yaml", "train"])
def test_yolo_pose(yolo_root, path):
    faces = read_annotations(yolo_root / path)
    assert_allclose(faces.points, [[[20, 20], [60, 40], MISSING]])
    assert_allclose(faces.boxes, [[80, 30, 120, 70]])
    assert (faces.covered.tolist(), faces.scheme.mirror) == ([[False, True, False]], (1, 0, 2))


def test_yolo_splits_stay_apart(yolo_root):
    assert [path.parent.name for path in find_label_sets(yolo_root / "data.yaml")] == ["train", "val"]
    assert [image.name for image in read_annotations(yolo_root / "data.yaml").background_images] == [
        "none.png"
    ]
    with pytest.raises(FacekpError, match="2 sets"):
        read_annotations(yolo_root)


def test_retinaface(read):
    points = "3 4 0.0 5 4 1.0" + " 7 8 0.0" * 3
    faces = read("label.txt", f"# x/a.jpg\n1 2 10 20 {points} 0.8\n1 2 0 5{' -1.0' * 16}\n# x/none.jpg\n")
    assert (faces.scheme, faces.ignored.tolist()) == (get_scheme(5), [False, True])
    assert faces.points[0, :2].tolist() == [[3, 4], [5, 4]] and np.isnan(faces.points[1]).all()
    assert faces.covered[0].tolist() == [False, True, False, False, False]
    assert (faces.boxes[0].tolist(), len(faces.background_images)) == ([1, 2, 11, 22], 1)


@pytest.mark.parametrize("separator", [",", ";"])
def test_deeplabcut_with_individuals_and_a_split_path(read, image, separator):
    lines = [
        "scorer,,,me,me,me,me,me,me,me,me",
        "individuals,,,a,a,a,a,b,b,b,b",
        "bodyparts,,,nose,nose,ear,ear,nose,nose,ear,ear",
        "coords,,,x,y,x,y,x,y,x,y",
        "labeled-data,clip,a.jpg,1,2,3,4,5,6,,",
        "labeled-data,clip,b.jpg,,,,,,,,",
    ]
    faces = read("CollectedData_me.csv", "\n".join(lines).replace(",", separator))
    assert (faces.images, faces.groups, faces.scheme.names) == ([image] * 2, ["clip"] * 2, ("nose", "ear"))
    assert_array_equal(faces.points, [[[1, 2], [3, 4]], [[5, 6], MISSING]])


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2\n3 4\n5 6",
        "3\r\n1,5;2\r\n3;4\r\n5;6",
        "a\n1.5 , 2\n3 , 4\n5 , 6",
        "Y,X\n2,1.5\n4,3\n6,5",
        "3 1.5 2 3 4 5 6",
    ],
)
def test_one_text_file_per_image(tmp_path, image, text):
    write_text(tmp_path / "a.txt", text)
    faces = read_annotations(tmp_path)
    assert (faces.images, faces.points.tolist()) == ([image], [[[1.5, 2], [3, 4], [5, 6]]])


@pytest.mark.parametrize("name", ["pt2d", "pts_2d", "pt3d_68", "mine"])
def test_mat(tmp_path, image, name):
    points = np.arange(1.0, 9).reshape(4, 2)
    array = {"pts_2d": points, "pt3d_68": np.vstack([points.T, np.ones(4)])}.get(name, points.T)
    savemat(tmp_path / "a.mat", {name: array, "roi": [[1, 2, 3, 4]]})
    faces = read_annotations(tmp_path)
    assert (faces.images, faces.points.tolist()) == ([image], [points.tolist()])


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.pts", "n_points: 2\n1 2", "header says 2"),
        ("a.pts", "1 2\n3 x", "line 2: 'x' is not a number"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", [1], "give COCO"),
        ("a.json", make_coco({"keypoints": [1, 2]}), "annotation 1: keypoints must be three"),
        ("a.json", make_coco({"keypoints": [1, 2, 2], "image_id": 9}), "no image has the id 9"),
        (
            "a.json",
            make_coco({"keypoints": [1, 2, 2]}, {"keypoints": [1, 2, 2] * 2}),
            "1 points, but others have 2",
        ),
        ("a.json", make_labelme(*[("point", "eye", [[1, 2]])] * 2), "'eye' twice.*group id"),
        ("a.json", make_labelme(("circle", "eye", [[1, 2], [3, 4]])), "shape 1: a circle"),
        ("a.xml", "<dataset>", "not valid XML"),
        ("a.xml", "<annotation/>", "dlib's or CVAT's"),
        (
            "a.xml",
            "<dataset><images><image file='a.jpg'><box/></image></images></dataset>",
            "'left' is missing",
        ),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        (
            "a.xml",
            make_cvat("<points label='f' points='1,2;3,4'/><points label='f' points='1,2'/>"),
            "1 points here",
        ),
        ("a.json", {**make_coco(), "categories": [{"id": 1, "keypoints": []}]}, "no annotations"),
        ("a.csv", "face, confidence, x_0, y_0, X_0, Y_0\n0, 1, 3, 4, 5, 6", "OpenFace"),
        ("a.mat", "damaged", "not a MAT 5 file"),
        ("a.txt", "1 2\n3 x\n5 6\n7 8", "line 2"),
        ("a.txt", "ca. 1, 2\n3 4\n5 6", "line 1"),
        ("a.txt", "# a.jpg\n1 2 3", "line 2: expected a box"),
        ("a.xlsx", "", "as CSV"),
    ],
)
def test_errors_name_the_file_and_the_cause(read, name, contents, cause):
    with pytest.raises(FacekpError, match=f"{name}.*{cause}"):
        read(name, contents)


@pytest.mark.parametrize(
    ("path", "shape", "groups"),
    [
        ("300w/afw", (337, 68), 185),
        ("youtube_faces/test_frames_keypoints.csv", (770, 68), 347),
        ("drivface", (606, 5), 4),
        ("detection/fddb_test.json", (1035, 0), 539),
        ("formats/dlib/training_with_face_landmarks.xml", (18, 68), 4),
        ("formats/coco_cofw", (2, 29), 2),
        ("formats/coco_wflw", (4, 98), 2),
    ],
)
def test_real_sets(real_data, path, shape, groups):
    faces = read_annotations(real_data / path)
    require_images(faces)
    assert (faces.points.shape[:2], len(set(faces.groups))) == (shape, groups)
