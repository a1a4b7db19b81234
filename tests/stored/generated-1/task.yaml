# The expert solved every episode under these settings.
DATASET:
  SPLIT: train
  DATA_PATH: ${satnav.here:episodes}/{split}.json
  SCENES_DIR: ${satnav.here:scenes}
ENVIRONMENT:
  MAX_EPISODE_STEPS: 500
SIMULATOR:
  FORWARD_STEP_SIZE: 10.0
  TURN_ANGLE: 15.0
  RGB_SENSOR:
    WIDTH: 448
    HEIGHT: 448
    HFOV: 90.0
TASK:
  SUCCESS_DISTANCE:
    DEFAULT: 10.0
    Boundary: 10.0
    LandmarkSet: 30.0
    Road: 10.0
  POSSIBLE_ACTIONS:
  - STOP
  - MOVE_FORWARD
  - TURN_LEFT
  - TURN_RIGHT
  EXPERT:
    ARRIVAL_RADIUS:
      DEFAULT: 10.0
      LandmarkSet: 3.0
      Directions: 3.0
