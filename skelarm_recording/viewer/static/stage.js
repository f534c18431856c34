// The scene's objects in three.js. The server has placed them all in the fixed frame.

import { element } from './dom.js';
import { CSS2DObject, CSS2DRenderer, OrbitControls, THREE } from './three.js';
import { SHAPES, primitiveObject, surfaceMaterial, trianglesGeometry } from './primitives.js';

const GHOST = 0xf59e0b;
const BARE = 0xb8bfcc;

function setPose(object, pose) {
  object.position.fromArray(pose);
  object.quaternion.fromArray(pose, 3);
  return object;
}

function dispose(object) {
  object.removeFromParent();
  object.traverse((part) => {
    // All sprites share one geometry.
    if (!part.isSprite) part.geometry?.dispose();
    part.material?.map?.dispose();
    part.material?.dispose();
    if (part.isInstancedMesh) part.dispose();
    part.element?.remove();
  });
}

function ghostMaterial() {
  // Where the two runs agree, the ghost yields to the robot.
  const behind = { polygonOffset: true, polygonOffsetFactor: 1, polygonOffsetUnits: 4 };
  return new THREE.MeshLambertMaterial({
    color: GHOST, opacity: 0.35, transparent: true, depthWrite: false, flatShading: true,
    ...behind,
  });
}

/** A mesh's own texture or colours go before the colour that the URDF gives it. */
function linkMaterial(part, colour) {
  if (part?.texture || part?.colour || part?.colours) return surfaceMaterial(part, BARE);
  return Object.assign(surfaceMaterial({ colour }, BARE), { flatShading: Boolean(part) });
}

/** A group with a child for each link, named after it. */
function robotObject({ links, meshes }, isGhost) {
  const robot = new THREE.Group();
  const geometries = new Map();
  const geometryOf = (kind, part) => {
    const key = part ?? kind;
    if (!geometries.has(key)) geometries.set(key, part ? trianglesGeometry(part) : SHAPES[kind]());
    return geometries.get(key);
  };
  for (const [name, shapes] of Object.entries(links)) {
    const link = Object.assign(new THREE.Group(), { name });
    for (const { kind, scale, xyz, rpy, colour, filename } of shapes) {
      for (const part of kind === 'mesh' ? meshes[filename] : [null]) {
        const material = isGhost ? ghostMaterial() : linkMaterial(part, colour);
        const mesh = new THREE.Mesh(geometryOf(kind, part), material);
        mesh.position.fromArray(xyz);
        mesh.rotation.set(...rpy, 'ZYX');
        mesh.scale.fromArray(scale);
        link.add(mesh);
      }
    }
    robot.add(link);
  }
  return robot;
}

function partObject(primitives, style) {
  const part = new THREE.Group();
  for (const primitive of primitives) part.add(primitiveObject(primitive, style));
  return part;
}

/** Draw a part's tracks only up to a time. */
function endTracks(part, end) {
  for (const { geometry, userData: { times } } of part.children) {
    if (times) geometry.setDrawRange(0, times.findLastIndex((time) => time <= end) + 1);
  }
}

function nameLabel(name) {
  const label = new CSS2DObject(element('span', {}, name));
  label.center.set(0, 0);
  return label;
}

function cornersOf({ min, max }) {
  const corners = [];
  for (const x of [min.x, max.x]) {
    for (const y of [min.y, max.y]) {
      for (const z of [min.z, max.z]) corners.push(new THREE.Vector3(x, y, z));
    }
  }
  return corners;
}

/** Red, green and blue for x, y and z, or amber for the compared run, seen through the robot. */
function axesObject(isGhost) {
  const colours = isGhost ? [GHOST, GHOST, GHOST] : [0xdc2626, 0x16a34a, 0x2563eb];
  const axes = new THREE.AxesHelper().setColors(...colours);
  Object.assign(axes.material, { depthTest: false, transparent: true });
  return axes;
}

/** Whether WebGL is drawn by the CPU, as on a robot's own computer or in a virtual machine. */
function isSoftwareWebGl() {
  const context = document.createElement('canvas').getContext('webgl2');
  const details = context.getExtension('WEBGL_debug_renderer_info');
  const name = context.getParameter(details?.UNMASKED_RENDERER_WEBGL ?? context.RENDERER);
  context.getExtension('WEBGL_lose_context')?.loseContext();
  return /swiftshader|llvmpipe|softpipe|software|basic render/i.test(name);
}

export class Stage {
  /** Throws if the browser has no WebGL. */
  constructor(holder) {
    this.holder = holder;
    this.isSoftware = isSoftwareWebGl();
    this.renderer = new THREE.WebGLRenderer({ antialias: !this.isSoftware });
    this.renderer.outputColorSpace = THREE.LinearSRGBColorSpace;
    this.labels = new CSS2DRenderer();
    this.labels.domElement.id = 'frame-names';
    holder.append(this.renderer.domElement, this.labels.domElement);
    this.camera = new THREE.PerspectiveCamera(40);
    this.camera.up.set(0, 0, 1);
    const lamp = new THREE.DirectionalLight(0xffffff, 1.5);
    lamp.position.set(0.5, 1, 1);
    this.camera.add(lamp, lamp.target);
    this.scene = new THREE.Scene().add(this.camera, new THREE.AmbientLight(0xffffff, 1.8));
    this.scene.background = new THREE.Color(0xeef2f7);
    this.floor = new THREE.GridHelper(40, 40, 0xb4bfcd, 0xd5dce6).rotateX(Math.PI / 2);
    this.floor.renderOrder = -200;
    this.floor.material.depthWrite = false;
    this.scene.add(this.floor);
    /** Robots and the parts of layers by key, and the axes of frames by run and name. */
    this.objects = new Map();
    this.axes = new Map();
    this.seen = new Set();
    /** Freed only after the next drawing, or their successors' shaders would be compiled anew. */
    this.retired = [];
    this.controls = new OrbitControls(this.camera, this.renderer.domElement);
    this.controls.zoomToCursor = true;
    this.controls.addEventListener('change', () => this.requestDraw());
    this.controls.addEventListener('start', () => { this.isSteered = true; });
    this.resizes = new ResizeObserver(() => this.requestDraw());
    this.resizes.observe(holder);
  }

  /** Show a view. `isTicked` tells whether 'robot', 'ghost', 'frames' and 'names' are wanted. */
  show(view, isTicked) {
    const unused = new Set(this.objects.keys());
    const objectAt = (key, make) => {
      unused.delete(key);
      if (!this.objects.has(key)) {
        this.objects.set(key, make());
        this.scene.add(this.objects.get(key));
      }
      return this.objects.get(key);
    };
    view.robots.forEach(({ key, content, poses }, isGhost) => {
      const robot = objectAt(`${key} ${isGhost}`, () => robotObject(content, Boolean(isGhost)));
      robot.visible = isTicked(isGhost ? 'ghost' : 'robot');
      for (const link of robot.children) {
        link.visible = Object.hasOwn(poses, link.name);
        if (link.visible) setPose(link, poses[link.name]);
      }
    });
    const grids = view.layers.filter(({ kind }) => kind === 'grid');
    for (const layer of view.layers) {
      const style = { colour: layer.colour, order: grids.indexOf(layer) };
      for (const { key, pose, primitives } of layer.parts) {
        const part = setPose(objectAt(key, () => partObject(primitives, style)), pose);
        endTracks(part, view.time);
      }
    }
    for (const key of unused) {
      this.retired.push(this.objects.get(key).removeFromParent());
      this.objects.delete(key);
    }
    this.showFrames(view.robots, isTicked);
    // Until the user takes the camera, it takes in each topic as it first appears.
    const drawn = view.layers.filter(({ parts }) => parts.length);
    const names = [...drawn.map(({ name }) => name), ...this.axes.keys()];
    const isNew = names.some((name) => !this.seen.has(name));
    if (view.fixed !== this.fixed || (isNew && !this.isSteered)) this.fit();
    for (const name of names) this.seen.add(name);
    this.fixed = view.fixed;
    this.requestDraw();
  }

  showFrames(robots, isTicked) {
    const unused = new Set(this.axes.keys());
    robots.forEach(({ poses }, isGhost) => {
      for (const [name, pose] of Object.entries(poses)) {
        const key = `${isGhost} ${name}`;
        unused.delete(key);
        if (!this.axes.has(key)) {
          this.axes.set(key, new THREE.Group().add(axesObject(isGhost), nameLabel(name)));
          this.scene.add(this.axes.get(key));
        }
        const [lines, label] = setPose(this.axes.get(key), pose).children;
        lines.visible = isTicked('frames') && (!isGhost || isTicked('ghost'));
        lines.renderOrder = isGhost ? 1 : 2;
        label.visible = isTicked('names') && !isGhost;
      }
    });
    for (const key of unused) {
      dispose(this.axes.get(key));
      this.axes.delete(key);
    }
  }

  /** Bring everything into view: from above if it is flat, and else from the front right. */
  fit() {
    const box = new THREE.Box3();
    this.scene.updateMatrixWorld();
    for (const object of this.objects.values()) {
      object.traverseVisible((part) => {
        if (part.geometry) box.expandByObject(part, !part.isMesh);
      });
    }
    const isBare = box.isEmpty();
    for (const axes of this.axes.values()) {
      // The origin of a map or UTM frame may be far from all that there is to see.
      const reach = isBare ? Infinity : box.getSize(new THREE.Vector3()).length();
      if (isBare || box.distanceToPoint(axes.position) < reach) box.expandByPoint(axes.position);
    }
    if (box.isEmpty()) box.expandByPoint(new THREE.Vector3());
    const size = box.getSize(new THREE.Vector3());
    const isFlat = size.z < 0.1 * size.length();
    box.expandByScalar(0.03 * size.length() || 0.5);
    const aspect = this.holder.clientWidth / this.holder.clientHeight || 1;
    const direction = isFlat ? new THREE.Vector3(0, -0.35, 1) : new THREE.Vector3(0.8, -1, 0.6);
    const middle = box.getCenter(this.controls.target);
    const toCamera = new THREE.Matrix4().lookAt(direction, new THREE.Vector3(), this.camera.up);
    toCamera.invert();
    const slope = Math.tan(THREE.MathUtils.degToRad(this.camera.fov / 2));
    const distances = cornersOf(box).map((corner) => {
      const { x, y, z } = corner.sub(middle).applyMatrix4(toCamera);
      return z + Math.max(Math.abs(x) / aspect, Math.abs(y)) / slope;
    });
    this.camera.position.copy(middle).add(direction.setLength(Math.max(...distances)));
    this.controls.update();
    this.isSteered = false;
    this.requestDraw();
  }

  requestDraw() {
    this.request ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.request = null;
    const { clientWidth: width, clientHeight: height } = this.holder;
    if (width && height) this.render(width, height);
    this.retired.splice(0).forEach(dispose);
  }

  render(width, height) {
    const size = [width, height, devicePixelRatio].join();
    if (size !== this.size) {
      this.size = size;
      this.renderer.setDrawingBufferSize(width, height, devicePixelRatio);
      this.labels.setSize(width, height);
    }
    const { target } = this.controls;
    const distance = this.camera.position.distanceTo(target);
    this.camera.aspect = width / height;
    this.camera.near = distance / 100;
    this.camera.far = distance * 200;
    this.camera.updateProjectionMatrix();
    const cell = 10 ** Math.round(Math.log10(distance / 12));
    this.floor.scale.setScalar(cell);
    const onCell = (metres) => Math.round(metres / cell) * cell;
    this.floor.position.set(onCell(target.x), onCell(target.y), 0);
    this.holder.dataset.cell = `squares of ${Number(cell.toPrecision(1))} m`;
    for (const axes of this.axes.values()) axes.scale.setScalar(distance / 45);
    this.renderer.render(this.scene, this.camera);
    this.labels.render(this.scene, this.camera);
  }
}
