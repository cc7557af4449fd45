// HCCL programs expect to find the primitives under this path too.
#pragma once

#include <hcomm/hcomm_primitives.h>
