// Programs include the channels under both names.
#pragma once

#include <hccl/hccl_res.h>
