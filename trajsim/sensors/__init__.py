"""What the robot perceives: an imperfect sensor, and the blocks of the Gymnasium observation."""
