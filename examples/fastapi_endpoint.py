"""A typed endpoint over a vLLM or SGLang server: MODEL_SERVER=http://127.0.0.1:8000/v1 uvicorn fastapi_endpoint:app"""

import os
from typing import Literal

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field

from cfgdecode import ArgumentError, Generator, OutputError, ServerError


class Mail(BaseModel):
    text: str = Field(max_length=2000)


class Ticket(BaseModel):
    team: Literal["billing", "shipping", "other"]
    is_urgent: bool


app = FastAPI()
generate = Generator.from_server(os.environ["MODEL_SERVER"])


@app.post("/tickets")
async def sort_mail(mail: Mail) -> Ticket:
    try:
        return await generate.acall(f"Which team should handle this mail?\n\n{mail.text}", Ticket)
    except ArgumentError as error:  # Such as a mail that is too long for the model's context.
        raise HTTPException(422, "the model cannot read this mail") from error
    except (OutputError, ServerError) as error:  # Its message has the model server's address, so it stays in our log.
        print(error)
        raise HTTPException(502, "the model gave no answer") from error
