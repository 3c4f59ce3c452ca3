// Predictor's pipeline for one image, on onnxruntime-web. docs/export.md defines the inputs and outputs.
// An image is {width, height, data} with RGBA bytes, as ImageData is. A ROI is {x, y, side, roll}.

const MIN_SCORE = 0.5;
const WEAK_DETECTION_SCORE = 0.4; // from this score, a detection counts if the face score confirms it
const CONFIRMING_FACE_SCORE = 0.95;
const REJECTION_SCORE = 0.5;
const OTHER_ROLL_SCORE = 0.9;
const DETECTOR_SCALE = 0.5; // the detector needs 12 px across a face, so the smallest face is 24 px
const SMALL_FACE_THRESHOLD = 0.2;
const [UNCERTAIN_SCORE, CERTAIN_SCORE] = [0.3, 0.75];
const REGION_OVERHEAD = 40 ** 2; // the fixed cost of a network run, in input pixels
const MAX_ROI_ERROR = 0.12;
const DUPLICATE_IOU = 0.45;
const LEVELS = [
  { name: "fine", stride: 8, anchorSize: Math.sqrt(10 * 36) },
  { name: "coarse", stride: 16, anchorSize: Math.sqrt(28 * 112) },
];
const MAX_LEVEL_FACE = 112;

/** Load the ONNX export at `modelUrl` and the detector at `getDetectorUrl(card)`. Returns {predict, card}. */
export async function loadPredictor(ort, modelUrl, getDetectorUrl) {
  const model = await loadModel(ort, modelUrl);
  const detector = await loadModel(ort, getDetectorUrl(model.card));
  const { detector_scale: scale, detector_shift: shift } = model.card.preprocessing;

  async function predict(image) {
    const pyramid = [image];
    const faces = [];
    for (const { x, y, width, height, roll, score } of await detectFaces(detector, image)) {
      const side = Math.max(width, height);
      const [dx, dy] = rotatePoint([0, shift * side], roll);
      const roi = { x: x + dx, y: y + dy, side: side * scale, roll };
      const first = await predictFirstPass(model, pyramid, roi, score >= MIN_SCORE);
      const combinedScore = Math.max((score * (1 + first.score)) / 2, first.score > CONFIRMING_FACE_SCORE ? MIN_SCORE : 0);
      if (combinedScore < MIN_SCORE) continue;
      const face = await refineFace(model, pyramid, first);
      faces.push({ ...face, score: combinedScore, ...computeBox(face.points) });
    }
    const kept = [];
    for (const face of faces.sort((a, b) => b.score - a.score)) {
      if (kept.every((other) => computeOverlap(face, other).iou <= DUPLICATE_IOU)) kept.push(face);
    }
    return kept;
  }
  return { predict, card: model.card };
}

async function loadModel(ort, url) {
  const response = await fetch(`${url}/model.json`);
  if (!response.ok) throw new Error(`${url}/model.json: HTTP ${response.status}`);
  const session = await ort.InferenceSession.create(`${url}/model.onnx`);
  const run = (planes, width, height) =>
    session.run({ images: new ort.Tensor("float32", planes, [1, 3, height, width]) });
  return { card: await response.json(), run };
}

// Keypoints

const getFlips = (model) => (model.card.preprocessing.flip_test ? [false, true] : [false]);

/** Returns predictRoi's result with its `roi`. With `searchesRolls`, a rejected ROI is retried at three other rolls. */
async function predictFirstPass(model, pyramid, roi, searchesRolls) {
  const predictAtRoll = async (roll) => ({
    roi: { ...roi, roll },
    ...(await predictRoi(model, pyramid, { ...roi, roll }, getFlips(model))),
  });
  let best = await predictAtRoll(roi.roll);
  if (!searchesRolls || !model.card.preprocessing.roll_search || best.score >= REJECTION_SCORE) return best;
  for (const turns of [1, 2, 3]) {
    const face = await predictAtRoll(roi.roll + (turns * Math.PI) / 2);
    if (face.score >= OTHER_ROLL_SCORE && face.score > best.score) best = face;
  }
  return best;
}

async function refineFace(model, pyramid, { roi, ...face }) {
  const { passes, realign_threshold: threshold = 0, lean, mirrored } = model.card.preprocessing;
  const flips = getFlips(model);
  if (passes === 1) return face;
  for (let pass = 1; pass < passes; pass++) {
    const nextRoi = computeUprightRoi(face.points, model.card.mean_shape);
    if (measureMovement(roi, nextRoi) < threshold) break;
    const refined = await predictRoi(model, pyramid, nextRoi, lean && !mirrored ? [true] : flips);
    // Weight the previous pass by cos(roll_delta)^8 / 3: the errors of two crops partly cancel.
    const weight = Math.max(0, Math.cos(nextRoi.roll - roi.roll)) ** 8 / 3;
    face = { ...refined, points: interpolate(refined.points, face.points, weight) };
    roi = nextRoi;
  }
  const finalRoi = computeUprightRoi(face.points, model.card.mean_shape);
  return measureMovement(roi, finalRoi) < MAX_ROI_ERROR ? face : predictRoi(model, pyramid, finalRoi, flips);
}

/** Returns {points, score} and, for a mesh, blendshapes in MediaPipe's order from the unflipped crop. */
async function predictRoi(model, pyramid, roi, flips) {
  const { size, margin, shift, lean } = model.card.preprocessing;
  const step = (roi.side * margin) / size;
  const centre = (size - 1) / 2;
  const [cos, sin] = [Math.cos(roi.roll), Math.sin(roi.roll)];
  const toImage = (u, v) => {
    const [x, y] = [(u - centre) * step, (v - centre) * step + shift * roi.side];
    return [roi.x + cos * x - sin * y, roi.y + sin * x + cos * y];
  };
  // Sample a large face from a halved image, to avoid aliasing.
  const level = Math.max(0, Math.ceil(Math.log2(0.6 * step)));
  const toLevel = (coordinate) => (coordinate + 0.5) / 2 ** level - 0.5;
  const results = [];
  for (const flip of flips) {
    const getSource = (u, v) => toImage(flip ? size - 1 - u : u, v).map(toLevel);
    const outputs = await model.run(samplePlanes(getLevel(pyramid, level), size, size, getSource), size, size);
    const points = model.card.scheme.names.map((_, index) => {
      if (!flip) return toImage(...outputs.points.data.subarray(2 * index, 2 * index + 2));
      const source = model.card.scheme.mirror[index];
      const [leanX, leanY] = (lean?.[source] ?? [0, 0]).map((offset) => (2 * offset * size) / margin);
      return toImage(size - 1 - outputs.points.data[2 * source] + leanX, outputs.points.data[2 * source + 1] - leanY);
    });
    results.push({ points, score: outputs.scores.data[0], blendshapes: flip ? undefined : outputs.blendshapes?.data });
  }
  const [first, last] = [results[0], results.at(-1)];
  return { ...first, points: interpolate(first.points, last.points, 0.5), score: (first.score + last.score) / 2 };
}

function computeUprightRoi(points, meanShape) {
  const cross = sum(points.map(([x, y], index) => y * meanShape[index][0] - x * meanShape[index][1]));
  const dot = sum(points.map(([x, y], index) => x * meanShape[index][0] + y * meanShape[index][1]));
  const roll = Math.atan2(cross, dot);
  const box = computeBox(points.map((point) => rotatePoint(point, -roll)));
  const [x, y] = rotatePoint([box.x, box.y], roll);
  return { x, y, side: Math.max(box.width, box.height, 1), roll };
}

function measureMovement(roi, next) {
  const rollDelta = Math.atan2(Math.sin(next.roll - roi.roll), Math.cos(next.roll - roi.roll));
  const shifts = [next.x - roi.x, next.y - roi.y, next.side - roi.side, (rollDelta * next.side) / 2];
  return Math.max(...shifts.map(Math.abs)) / next.side;
}

// Detection

/** Searches coarse to fine: at full resolution only around a small or an uncertain face. */
async function detectFaces(detector, original) {
  // The orientation in which Predictor searches, so that an image and its mirror image give the same boxes.
  const flip = isBrighterOnRight(original);
  const pyramid = [flip ? flipImage(original) : original];
  const baseLevel = Math.log2(1 / DETECTOR_SCALE);
  const cells = [];
  let regions;
  for (let level = baseLevel + 1; ; level += 2) {
    const image = getLevel(pyramid, level);
    const maps = await searchRegion(detector, image, getBounds(image), 2 ** level, cells);
    regions ??= findRegions(maps.fine, pyramid[baseLevel]);
    if (Math.min(image.width, image.height) * 1.3 <= MAX_LEVEL_FACE) break;
  }
  for (const region of regions) await searchRegion(detector, pyramid[baseLevel], region, 2 ** baseLevel, cells);
  return mergeCells(cells).map((box) => (flip ? { ...box, x: original.width - 1 - box.x, roll: -box.roll } : box));
}

/** Appends to `cells` the boxes of a region of `image`, which has one pixel for `step` of the original's. */
async function searchRegion(detector, image, { left, top, ...region }, step, cells) {
  const [width, height] = [region.width, region.height].map((side) => Math.ceil(side / 16) * 16);
  const maps = await detector.run(samplePlanes(image, width, height, (x, y) => [left + x, top + y]), width, height);
  for (const { name, stride, anchorSize } of LEVELS) {
    const { data, dims: [, channelCount, rowCount, columnCount] } = maps[name];
    const cellCount = rowCount * columnCount;
    for (let index = 0; index < cellCount; index++) {
      const score = sigmoid(data[index]);
      if (score <= WEAK_DETECTION_SCORE / 2) continue; // cells below WEAK_DETECTION_SCORE only refine a box
      const getChannel = (channel) => data[channel * cellCount + index];
      cells.push({
        x: (left + ((index % columnCount) + 0.5) * stride + getChannel(1) * anchorSize) * step - 0.5,
        y: (top + (Math.floor(index / columnCount) + 0.5) * stride + getChannel(2) * anchorSize) * step - 0.5,
        width: Math.exp(getChannel(3)) * anchorSize * step,
        height: Math.exp(getChannel(4)) * anchorSize * step,
        roll: channelCount > 5 ? Math.atan2(getChannel(6), getChannel(5)) : 0,
        score,
      });
    }
  }
  return maps;
}

/** Returns the regions {left, top, width, height} of `image` that the maps of its half-size copy mark. */
function findRegions({ data, dims: [, channelCount, rowCount, columnCount] }, image) {
  const wholeImage = [getBounds(image)];
  if (channelCount === 5) return wholeImage; // no small-face channel
  const indices = [...Array(rowCount * columnCount).keys()];
  const getPosition = (index) => [index % columnCount, Math.floor(index / columnCount)];
  const getNeighbours = (index) => {
    const [column, row] = getPosition(index);
    const columns = [column - 1, column, column + 1].filter((x) => x >= 0 && x < columnCount);
    return [row - 1, row, row + 1].filter((y) => y >= 0 && y < rowCount).flatMap((y) => columns.map((x) => y * columnCount + x));
  };
  const small = indices.filter((index) => sigmoid(data[7 * indices.length + index]) > SMALL_FACE_THRESHOLD);
  const uncertain = indices.filter(
    (index) => sigmoid(data[index]) > UNCERTAIN_SCORE && getNeighbours(index).every((other) => sigmoid(data[other]) < CERTAIN_SCORE),
  );
  const marked = new Set([...small, ...uncertain.flatMap(getNeighbours)].flatMap(getNeighbours));
  const regions = [];
  for (const first of marked) {
    const component = new Set([first]);
    for (const index of component) getNeighbours(index).forEach((other) => marked.delete(other) && component.add(other));
    // A cell of the half-size maps covers 16 pixels of `image`.
    const { x, y, width, height } = computeBox([...component].map(getPosition));
    regions.push({ left: 16 * x - 8 * width, top: 16 * y - 8 * height, width: 16 * width + 16, height: 16 * height + 16 });
  }
  const area = sum(regions.map(({ width, height }) => width * height + REGION_OVERHEAD));
  return area > image.width * image.height ? wholeImage : regions;
}

function flipImage({ width, height, data }) {
  const pixels = new Uint32Array(data.slice().buffer);
  for (let y = 0; y < height; y++) pixels.subarray(y * width, (y + 1) * width).reverse();
  return { width, height, data: new Uint8Array(pixels.buffer) };
}

function isBrighterOnRight({ width, height, data }) {
  let difference = 0;
  for (let y = 0; y < height; y += Math.max(1, height >> 3)) {
    for (let x = 0; x < width >> 1; x++) {
      difference += data[4 * (y * width + width - 1 - x) + 1] - data[4 * (y * width + x) + 1];
    }
  }
  return difference > 0;
}

/** Weighted non-maximum suppression. */
function mergeCells(cells) {
  const detections = [];
  let remaining = cells.sort((a, b) => b.score - a.score);
  while (remaining.length && remaining[0].score >= WEAK_DETECTION_SCORE) {
    const [best] = remaining;
    const cluster = remaining.filter((cell) => computeOverlap(best, cell).iou > 0.5);
    const average = (getValue) =>
      sum(cluster.map((cell) => getValue(cell) * cell.score ** 2)) / sum(cluster.map((cell) => cell.score ** 2));
    const [x, y, width, height] = ["x", "y", "width", "height"].map((key) => average((cell) => cell[key]));
    const roll = Math.atan2(average((cell) => Math.sin(cell.roll)), average((cell) => Math.cos(cell.roll)));
    detections.push({ x, y, width, height, roll, score: best.score });
    remaining = remaining.filter((cell) => {
      const { iou, ofSmaller } = computeOverlap(best, cell);
      return iou < 0.3 && ofSmaller < 0.8;
    });
  }
  return detections;
}

// Images and geometry. A box is {x, y, width, height}, with x and y at its centre.

/** Returns the image halved `level` times, and caches the levels in `pyramid`. */
function getLevel(pyramid, level) {
  while (pyramid.length <= level) {
    const { width: sourceWidth, height: sourceHeight, data: source } = pyramid.at(-1);
    const [width, height] = [sourceWidth, sourceHeight].map((side) => Math.max(1, side >> 1));
    const data = new Uint8Array(4 * width * height);
    for (let y = 0; y < height; y++) {
      for (let byte = 0; byte < 4 * width; byte++) {
        const top = 8 * y * sourceWidth + 2 * byte - (byte & 3);
        const bottom = top + 4 * sourceWidth;
        data[4 * y * width + byte] = (source[top] + source[top + 4] + source[bottom] + source[bottom + 4] + 2) >> 2;
      }
    }
    pyramid.push({ width, height, data });
  }
  return pyramid[level];
}

/** Returns CHW floats from 0 to 1, sampled bilinearly at getSource(x, y); black outside the image. */
function samplePlanes(image, width, height, getSource) {
  const planes = new Float32Array(3 * width * height);
  for (let index = 0; index < width * height; index++) {
    const [x, y] = getSource(index % width, Math.floor(index / width));
    for (let row = Math.floor(y); row < y + 1; row++) {
      for (let column = Math.floor(x); column < x + 1; column++) {
        if (row < 0 || row >= image.height || column < 0 || column >= image.width) continue;
        const weight = ((1 - Math.abs(x - column)) * (1 - Math.abs(y - row))) / 255;
        for (let channel = 0; channel < 3; channel++) {
          planes[channel * width * height + index] += weight * image.data[4 * (row * image.width + column) + channel];
        }
      }
    }
  }
  return planes;
}

function computeBox(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  return { x: (left + right) / 2, y: (top + bottom) / 2, width: right - left, height: bottom - top };
}

function computeOverlap(a, b) {
  const intersect = (centre, side) =>
    Math.max(0, Math.min(a[side], b[side], (a[side] + b[side]) / 2 - Math.abs(a[centre] - b[centre])));
  const intersection = intersect("x", "width") * intersect("y", "height");
  const areas = [a.width * a.height, b.width * b.height];
  return { iou: intersection / (sum(areas) - intersection), ofSmaller: intersection / Math.min(...areas) };
}

function rotatePoint([x, y], angle) {
  return [x * Math.cos(angle) - y * Math.sin(angle), x * Math.sin(angle) + y * Math.cos(angle)];
}

function interpolate(points, others, weight) {
  return points.map((point, index) => point.map((value, axis) => value + (others[index][axis] - value) * weight));
}

const getBounds = ({ width, height }) => ({ left: 0, top: 0, width, height });
const sum = (values) => values.reduce((total, value) => total + value, 0);
const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
