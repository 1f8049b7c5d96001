"""A fleet's members."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from algorithms.model.fleet import members
from service.api import schemas
from service.api.call import Reader, Writer
from service.api.queries import NAME, Count, ReadQuery
from service.api.replies import Reply, encode, heading
from service.store.members import DeleteMember

router = APIRouter(prefix="/v1/models/{model_id}", tags=["Fleets"])

FleetId = Annotated[
    str,
    Path(
        pattern=NAME,
        description="A model with `by` in its spec. Create `pumps`, and teach it a row of `p-17`, first.",
        examples=["pumps"],
    ),
]
Key = Annotated[str, Path(description="The member's value in the column `by`, percent-encoded.", examples=["p-17"])]


class MembersQuery(ReadQuery):
    limit: int = Field(100, ge=1, le=10_000)
    offset: Count = 0
    min_rows: Count = Field(1, description="Leave out members with fewer rows, whose loss says little yet.")


class MemberLoss(BaseModel):
    key: str
    n_samples: int
    recent_loss: float = Field(description="Over about its last 32 rows, each scored before it was learned.")
    last_row: int = Field(description="The fleet's `n_samples` at this member's latest row.")


class Members(schemas.Versioned):
    by: str
    total: int = Field(description="All that have `min_rows`, listed or not.")
    members: list[MemberLoss]


class Member(schemas.Versioned, MemberLoss, schemas.Coefficients):
    classes: list[schemas.Label] = Field([])


@router.get("/members", response_model=Members)
async def list_members(call: Reader, model_id: FleetId, query: Annotated[MembersQuery, Query()]) -> Response:
    """The members, from the worst recent loss down."""
    record = await call.store.read(model_id, query.min_version)
    page = await call.work(members.worst, record.model, query.offset, query.limit, query.min_rows)
    return Reply(encode({"version": record.version} | page))


@router.get("/members/{key:path}", response_model=Member)
async def read_member(call: Reader, model_id: FleetId, key: Key, query: Annotated[ReadQuery, Query()]) -> Response:
    """One member's rows, recent loss and weights."""
    record = await call.store.read(model_id, query.min_version)
    return Reply(await call.work(lambda: encode(heading(record) | members.member(record.model, key))))


@router.delete("/members/{key:path}", status_code=204)
async def delete_member(call: Writer, model_id: FleetId, key: Key) -> Response:
    """Forget a member. What it taught the fleet stays, and its next row starts it anew."""
    await call.store.submit(model_id, DeleteMember(key))
    return Response(status_code=204)
