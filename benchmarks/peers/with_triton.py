"""python with_triton.py PORT"""

import json
import os
import sys
import sysconfig

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig
from recommender import BATCH, WAIT_MS, Recommender

os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")  # Triton has to load this very Python.
recommender = Recommender()


@batch
def recommend(user_id: np.ndarray) -> dict[str, np.ndarray]:
    lists = recommender.for_users([one.decode() for one in user_id[:, 0]])
    return {"items": np.array([[json.dumps(items).encode()] for items in lists], dtype=object)}


only_http = TritonConfig(http_address="127.0.0.1", http_port=int(sys.argv[1]), allow_grpc=False, allow_metrics=False)
with Triton(config=only_http) as triton:
    triton.bind(
        model_name="recommend",
        infer_func=recommend,
        inputs=[Tensor(name="user_id", dtype=object, shape=(1,))],
        outputs=[Tensor(name="items", dtype=object, shape=(1,))],
        config=ModelConfig(max_batch_size=BATCH, batcher=DynamicBatcher(max_queue_delay_microseconds=1000 * WAIT_MS)),
    )
    triton.serve()
