# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
services:
  controller:
    build:
      args:
        EXTRAS: cuda ${EXTRAS:-}
    shm_size: 1gb # NCCL joins a learner's GPUs through shared memory
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
