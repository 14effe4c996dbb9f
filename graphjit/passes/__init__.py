"""From a program to a plan: simplify, make statements, schedule, fuse, and plan memory."""
