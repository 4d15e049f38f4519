/* Shared by gomp_tasks.c and task_bodies.S. */
#pragma once

#define TASK_BODIES 4096
#define TASK_STUB_SIZE 16
