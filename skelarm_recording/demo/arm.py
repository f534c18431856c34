"""A three-link arm in a vertical plane: its description, dynamics and servos."""

from __future__ import annotations

import numpy as np

from skelarm_recording.robot.skeleton import Link, Skeleton

GRAVITY = 9.81
SHOULDER_HEIGHT = 0.3
JOINTS = ('shoulder', 'elbow', 'wrist')
SKELETON = Skeleton(
    (
        Link(length=0.40, m=1.6, i=0.022, rgx=0.20, qmin=-0.3, qmax=3.1),
        Link(length=0.32, m=1.0, i=0.009, rgx=0.16, qmin=-2.6, qmax=2.6),
        Link(length=0.18, m=0.5, i=0.002, rgx=0.09, qmin=-2.0, qmax=2.0),
    )
)
LOWER, UPPER = np.array([(link.qmin, link.qmax) for link in SKELETON.links]).T
MAX_TORQUE = np.array([30.0, 15.0, 4.0])
MAX_SPEED = 8.0
FRICTION = np.array([0.3, 0.15, 0.03])
_STIFFNESS = np.array([120.0, 50.0, 6.0])
_DAMPING = np.array([14.0, 4.0, 0.35])
_LINK_NAMES = ('upper_arm', 'forearm', 'hand')


class Arm:
    """Rigid-body dynamics under gravity, with viscous friction and hard stops.

    The equations are written in each link's heading, where they are simplest.
    """

    def __init__(self, q: np.ndarray, friction: np.ndarray = FRICTION) -> None:
        self.q = np.array(q, float)
        self.dq = np.zeros(len(JOINTS))
        self.friction = friction
        links = SKELETON.links
        masses = np.array([link.m for link in links])
        # Row k: how far the centre of mass of link k lies along each link.
        reach = np.tril([[link.length for link in links]] * len(links), -1)
        reach += np.diag([link.rgx for link in links])
        self._coupling = reach.T * masses @ reach + np.diag([link.i for link in links])
        self._weight = GRAVITY * masses @ reach
        self._to_headings = np.tri(len(links))

    def holding_torque(self) -> np.ndarray:
        """Return the torques, in N m, that balance gravity in the present pose."""
        return self._weight * np.cos(self.q.cumsum()) @ self._to_headings

    def servo(self, target: np.ndarray) -> np.ndarray:
        """Return the torques of a PD controller with gravity compensation."""
        wanted = _STIFFNESS * (target - self.q) - _DAMPING * self.dq + self.holding_torque()
        return wanted.clip(-MAX_TORQUE, MAX_TORQUE)

    def step(self, torque: np.ndarray, seconds: float) -> None:
        """Advance by semi-implicit Euler."""
        headings = self.q.cumsum()
        to_headings = self._to_headings
        between = headings[:, None] - headings
        inertia = to_headings.T @ (self._coupling * np.cos(between)) @ to_headings
        centrifugal = self._coupling * np.sin(between) @ self.dq.cumsum() ** 2 @ to_headings
        net = torque - centrifugal - self.holding_torque() - self.friction * self.dq
        speed = self.dq + seconds * np.linalg.solve(inertia, net)
        free = self.q + seconds * speed
        self.q = free.clip(LOWER, UPPER)
        self.dq = np.where(self.q == free, speed, 0.0)


def joint_positions(q: np.ndarray) -> np.ndarray:
    """Return x and z of each joint and the tip in ``base_link``, in m."""
    return SKELETON.forward_kinematics(q) + np.array([0.0, SHOULDER_HEIGHT])


def urdf() -> str:
    """Return the arm's description."""
    parts = [
        '<?xml version="1.0"?>\n<robot name="demo_arm">',
        f'  <link name="base_link">{_box(0.12, 0.12, SHOULDER_HEIGHT, 0, SHOULDER_HEIGHT / 2)}\n'
        '  </link>',
    ]
    parent = 'base_link'
    origin = f'0 0 {SHOULDER_HEIGHT}'
    for index, link in enumerate(SKELETON.links):
        name = _LINK_NAMES[index]
        parts.append(f"""\
  <joint name="{JOINTS[index]}" type="revolute">
    <parent link="{parent}"/><child link="{name}"/><origin xyz="{origin}"/><axis xyz="0 -1 0"/>
    <limit lower="{link.qmin}" upper="{link.qmax}" effort="{MAX_TORQUE[index]}" \
velocity="{MAX_SPEED}"/>
    <dynamics damping="{FRICTION[index]}"/>
  </joint>
  <link name="{name}">{_box(link.length, 0.05, 0.05, link.length / 2, 0)}
    <inertial>
      <origin xyz="{link.rgx} 0 0"/><mass value="{link.m}"/>
      <inertia ixx="0.001" ixy="0" ixz="0" iyy="{link.i}" iyz="0" izz="{link.i}"/>
    </inertial>
  </link>""")
        parent = name
        origin = f'{link.length} 0 0'
    parts.append(f"""\
  <joint name="tip_mount" type="fixed">
    <parent link="{parent}"/><child link="tip"/><origin xyz="{origin}"/>
  </joint>
  <link name="tip"/>
</robot>
""")
    return '\n'.join(parts)


def _box(length: float, width: float, height: float, x: float, z: float) -> str:
    box = f'<geometry><box size="{length} {width} {height}"/></geometry>'
    return f'\n    <visual><origin xyz="{x} 0 {z}"/>{box}</visual>'
