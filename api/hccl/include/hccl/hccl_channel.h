// HCCL programs expect to find the channel calls under this file name too.
#pragma once

#include <hccl/hccl_res.h>
