// The server's primitives as objects of three.js. primitives.py describes their fields.

import { THREE } from './three.js';

// Colours reach the screen as they were sent.
THREE.ColorManagement.enabled = false;

const LABEL_PIXELS = 48;
const MAX_LABEL_PIXELS = 2048;
export const SHAPES = {
  box: () => new THREE.BoxGeometry(),
  sphere: () => new THREE.SphereGeometry(0.5, 20, 14),
  cylinder: () => new THREE.CylinderGeometry(0.5, 0.5, 1, 20).rotateX(Math.PI / 2),
  cone: () => new THREE.ConeGeometry(0.5, 1, 20).rotateX(Math.PI / 2),
};

function geometryOf(points, colours) {
  const geometry = new THREE.BufferGeometry();
  geometry.setAttribute('position', new THREE.BufferAttribute(points, 3));
  if (colours) geometry.setAttribute('color', new THREE.BufferAttribute(colours, 3, true));
  return geometry;
}

/** The options of a material for a primitive's own colours, or else for `fallback`. */
function paint({ colour, colours }, fallback) {
  const opacity = colour?.[3] ?? 1;
  const single = colour ? new THREE.Color(...colour.slice(0, 3)) : fallback;
  return {
    color: colours ? 0xffffff : single,
    vertexColors: Boolean(colours),
    opacity,
    transparent: opacity < 1,
    depthWrite: opacity === 1,
  };
}

function dots(geometry, size, options) {
  const material = new THREE.PointsMaterial({ size, sizeAttenuation: false, ...options });
  return new THREE.Points(geometry, material);
}

function pointsObject(primitive, { colour }) {
  const geometry = geometryOf(primitive.points, primitive.colours);
  return dots(geometry, primitive.pixels, paint(primitive, colour));
}

function linesObject(primitive, { colour }) {
  const material = new THREE.LineBasicMaterial(paint(primitive, colour));
  return new THREE.LineSegments(geometryOf(primitive.points, primitive.colours), material);
}

function trackObject({ points, times }, { colour: color }) {
  const geometry = geometryOf(points);
  const line = new THREE.Line(geometry, new THREE.LineBasicMaterial({ color }));
  line.userData.times = times;
  return line.add(dots(geometry, 3, { color }));
}

function solidsObject(primitive, { colour }) {
  const { shape, matrices, colours } = primitive;
  const options = { ...paint(primitive, colour), vertexColors: false };
  const material = new THREE.MeshLambertMaterial(options);
  const solids = new THREE.InstancedMesh(SHAPES[shape](), material, matrices.length / 16);
  solids.instanceMatrix.array.set(matrices);
  if (colours) solids.instanceColor = new THREE.InstancedBufferAttribute(colours, 3, true);
  return solids;
}

export function trianglesGeometry({ vertices, faces, colours, uv }) {
  const geometry = geometryOf(vertices, colours).setIndex(new THREE.BufferAttribute(faces, 1));
  if (uv) geometry.setAttribute('uv', new THREE.BufferAttribute(uv, 2));
  return geometry;
}

export function surfaceMaterial(primitive, fallback) {
  const options = { ...paint(primitive, fallback), flatShading: true, side: THREE.DoubleSide };
  if (primitive.texture) {
    const { pixels, width, height } = primitive.texture;
    options.map = Object.assign(new THREE.DataTexture(pixels, width, height), {
      wrapS: THREE.RepeatWrapping,
      wrapT: THREE.RepeatWrapping,
      magFilter: THREE.LinearFilter,
      minFilter: THREE.LinearMipmapLinearFilter,
      generateMipmaps: true,
      needsUpdate: true,
    });
    if (!primitive.colour) options.color = 0xffffff;
  }
  return new THREE.MeshLambertMaterial(options);
}

function trianglesObject(primitive, { colour }) {
  return new THREE.Mesh(trianglesGeometry(primitive), surfaceMaterial(primitive, colour));
}

/** The first grid is a map in greys. Others show only what is occupied, in their colour. */
function cellsObject({ cells, columns, rows, resolution }, { colour, order }) {
  const tint = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  const palette = new Uint8Array(102 * 4);
  if (!order) palette.set([190, 198, 198, 255]);
  for (let value = 0; value <= 100; value++) {
    const grey = 255 - 2.55 * value;
    palette.set(order ? [...tint, 1.8 * value] : [grey, grey, grey, 255], 4 * (value + 1));
  }
  const codes = new Uint32Array(palette.buffer);
  const pixels = new Uint32Array(cells.length).map((_, at) => codes[cells[at] + 1]);
  const map = new THREE.DataTexture(new Uint8Array(pixels.buffer), columns, rows);
  Object.assign(map, {
    generateMipmaps: true,
    minFilter: THREE.LinearMipmapLinearFilter,
    needsUpdate: true,
  });
  const width = columns * resolution;
  const height = rows * resolution;
  const plane = new THREE.PlaneGeometry(width, height).translate(width / 2, height / 2, 0);
  // Drawn first and in order, since grids and paths share one plane.
  const material = new THREE.MeshBasicMaterial({
    map, depthWrite: false, side: THREE.DoubleSide, blending: THREE.CustomBlending,
  });
  return Object.assign(new THREE.Mesh(plane, material), { renderOrder: order - 100 });
}

/** Text with a rim, since most markers' text is white, for RViz's dark background. */
function labelObject({ text, height, colour: [red, green, blue, opacity] }) {
  const lines = text.split('\n');
  const canvas = document.createElement('canvas');
  const context = canvas.getContext('2d');
  const font = `${0.8 * LABEL_PIXELS}px sans-serif`;
  context.font = font;
  const width = 8 + Math.max(...lines.map((line) => context.measureText(line).width));
  canvas.width = Math.min(width, MAX_LABEL_PIXELS);
  canvas.height = Math.min(lines.length * LABEL_PIXELS, MAX_LABEL_PIXELS);
  const fillStyle = `rgb(${255 * red} ${255 * green} ${255 * blue})`;
  const strokeStyle = red + green + blue > 1.5 ? '#1e293b' : '#fff';
  Object.assign(context, { font, fillStyle, strokeStyle, lineWidth: 6, lineJoin: 'round' });
  Object.assign(context, { textAlign: 'center', textBaseline: 'middle' });
  lines.forEach((line, row) => {
    const place = [canvas.width / 2, (row + 0.5) * LABEL_PIXELS, canvas.width];
    context.strokeText(line, ...place);
    context.fillText(line, ...place);
  });
  const map = new THREE.CanvasTexture(canvas);
  const sprite = new THREE.Sprite(new THREE.SpriteMaterial({ map, opacity }));
  sprite.scale.set(canvas.width, canvas.height, 1).multiplyScalar(height / LABEL_PIXELS);
  return sprite;
}

const OBJECTS = {
  points: pointsObject,
  lines: linesObject,
  track: trackObject,
  solids: solidsObject,
  triangles: trianglesObject,
  cells: cellsObject,
  label: labelObject,
};

/** `style` has the topic's `colour`, and its `order` among the grids. */
export function primitiveObject(primitive, style) {
  return OBJECTS[primitive.type](primitive, style);
}
