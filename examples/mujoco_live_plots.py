"""Watch several MuJoCo simulations of a biped as they run.

Each one tracks a motion with PD control while being shoved, and resets when it falls.

    pip install '.[mujoco,view]'
    python examples/mujoco_live_plots.py
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import time

import mujoco
import numpy as np

from skelarm_recording import RecordingError
from skelarm_recording.plots import PlayRecorder, effort_limits, hinge_limits, serve

LEG = """
<body name="{side}_thigh" pos="0 {y} -0.05">
  <joint name="{side}_hip" range="-1.2 0.6"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.04"/>
  <body name="{side}_shin" pos="0 0 -0.3">
    <joint name="{side}_knee" range="0 1.5"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.03"/>
    <body name="{side}_foot" pos="0 0 -0.3">
      <joint name="{side}_ankle" range="-0.7 0.7"/>
      <geom type="box" pos="0.02 0 -0.03" size="0.13 0.05 0.02"/>
    </body>
  </body>
</body>"""
JOINTS = [f'{side}_{part}' for side in ('left', 'right') for part in ('hip', 'knee', 'ankle')]
MJCF = f"""
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.02"/>
    <position kp="250" kv="8" forcerange="-40 40"/>
  </default>
  <worldbody>
    <geom type="plane" size="5 5 0.1"/>
    <body name="pelvis" pos="0 0 0.7">
      <freejoint/>
      <geom type="box" pos="0 0 0.1" size="0.08 0.14 0.12" mass="8"/>
      {LEG.format(side='left', y=0.11)}
      {LEG.format(side='right', y=-0.11)}
    </body>
  </worldbody>
  <actuator>{''.join(f'<position joint="{joint}"/>' for joint in JOINTS)}</actuator>
</mujoco>"""
BODIES = ['pelvis', 'left_foot', 'right_foot']
#: The depth of each motion's knee bend in radians, and its rate in hertz.
CLIPS = {'deep squat': (1.3, 0.4), 'bounce': (0.5, 1.0)}
REWARDS = {'tracking': 2.0, 'upright': 1.0, 'effort': -1e-4}
FPS = 50
EPISODE_STEPS = 10 * FPS


class Environment:
    """One simulation, and the pose that it is to reach in the next step."""

    def __init__(self, model: mujoco.MjModel, seed: int) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.target = mujoco.MjData(model)
        self.random = np.random.default_rng(seed)
        self.rewards = np.zeros(len(REWARDS))
        self.reset()

    def reset(self) -> None:
        """Stand up, and pick a motion."""
        mujoco.mj_resetData(self.model, self.data)
        mujoco.mj_forward(self.model, self.data)
        self.clip = int(self.random.integers(len(CLIPS)))
        self.steps = 0
        self._aim()

    def step(self) -> None:
        """Simulate one period, score it, and advance the target."""
        data = self.data
        data.ctrl[:] = self.target.qpos[7:] + self.random.normal(0, 0.003, len(JOINTS))
        shoved = self.random.random() < 0.01
        data.body('pelvis').xfrc_applied[:2] = self.random.normal(0, 150, 2) * shoved
        mujoco.mj_step(self.model, data, round(1 / (FPS * self.model.opt.timestep)))
        mujoco.mj_kinematics(self.model, data)
        error = np.sum((data.qpos[7:] - self.target.qpos[7:]) ** 2)
        terms = [np.exp(-10 * error), data.body('pelvis').xmat[8], np.sum(data.actuator_force**2)]
        self.rewards = np.multiply(terms, list(REWARDS.values()))
        self.steps += 1
        if data.qpos[2] < 0.35 or self.steps == EPISODE_STEPS:
            self.reset()
        else:
            self._aim()

    def _aim(self) -> None:
        depth, hertz = list(CLIPS.values())[self.clip]
        knee = depth * np.sin(np.pi * hertz * self.steps / FPS) ** 2
        self.target.qpos[2] = 0.1 + 0.6 * np.cos(knee / 2)
        self.target.qpos[7:] = np.tile([-knee / 2, knee, -knee / 2], 2)
        mujoco.mj_kinematics(self.model, self.target)


def make_recorder(model: mujoco.MjModel, num_envs: int) -> PlayRecorder:
    """Name the channels, with the model's limits."""
    return PlayRecorder(
        JOINTS,
        fps=FPS,
        num_envs=num_envs,
        position_limits=hinge_limits(model),
        effort_limits=effort_limits(model),
        actions={'joint_position': JOINTS},
        bodies=BODIES,
        rewards=REWARDS,
        clips=list(CLIPS),
    )


def step_all(envs: list[Environment], recorder: PlayRecorder) -> None:
    """Step every simulation, then record them all in one call."""
    for env in envs:
        env.step()
    qpos = np.array([env.data.qpos for env in envs])
    target = np.array([env.target.qpos for env in envs])
    recorder.record(
        root_pos=qpos[:, :3],
        root_quat=qpos[:, 3:7],
        joint_pos=qpos[:, 7:],
        joint_target=[env.data.ctrl for env in envs],
        joint_torque=[env.data.qfrc_actuator[6:] for env in envs],
        actions=[env.data.ctrl for env in envs],
        body_pos=[[env.data.body(name).xpos for name in BODIES] for env in envs],
        rewards=[env.rewards for env in envs],
        ref_body_pos=[[env.target.body(name).xpos for name in BODIES] for env in envs],
        ref_root_quat=target[:, 3:7],
        ref_joint_pos=target[:, 7:],
        clip=[env.clip for env in envs],
        clip_frame=[env.steps for env in envs],
        episode_step=[env.steps for env in envs],
    )


def main() -> None:
    """Simulate in real time until interrupted."""
    parser = argparse.ArgumentParser(description='Watch several MuJoCo simulations as they run.')
    parser.add_argument('--envs', type=int, default=4)
    parser.add_argument('--port', type=int, default=8910)
    parser.add_argument('--seconds', type=float, default=np.inf)
    arguments = parser.parse_args()
    model = mujoco.MjModel.from_xml_string(MJCF)
    envs = [Environment(model, seed) for seed in range(arguments.envs)]
    recorder = make_recorder(model, len(envs))
    with serve(recorder, port=arguments.port) as viewer, contextlib.suppress(KeyboardInterrupt):
        print(f'Open {viewer.url}', flush=True)
        began = time.monotonic()
        while recorder.count < arguments.seconds * FPS:
            step_all(envs, recorder)
            time.sleep(max(0.0, began + recorder.count / FPS - time.monotonic()))


if __name__ == '__main__':
    try:
        main()
    except RecordingError as error:
        sys.exit(f'error: {error}')
