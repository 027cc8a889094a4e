"""Uploading a snapshot of the user's code."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1/code", tags=["Code"])
