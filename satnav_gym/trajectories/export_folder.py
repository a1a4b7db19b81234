"""Which runs may write to an export's folder. No run deletes, replaces or drops an episode that is whole."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from satnav_gym._runtime.files import exclusively, write_json
from satnav_gym.config import Config, plain, schema
from satnav_gym.episodes import VLNEpisode
from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import ExpertError, OutputError
from satnav_gym.evaluation.results import RUN
from satnav_gym.provenance import PROVENANCE, Provenance, refusal
from satnav_gym.provenance.digests import digest_of, digest_of_parts, digest_of_rules
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import layout
from satnav_gym.trajectories.rollouts import Rollout

UNFINISHED = ".unfinished"
"""A folder with what the ranks share. It is removed once every episode is written."""

_PLAN = f"{UNFINISHED}/plan.json"
_JOIN_WAIT_S = 3600  # the first rank of a resume reads every receipt while the others wait


class _Plan(msgspec.Struct):
    """What all the ranks of an unfinished export must agree on, beside its provenance."""

    digest: str
    episode_count: int
    world_size: int


class ExportFolder:
    """An export's folder, as one rank sees it.

    Args:
        path: The folder.
        provenance: This run's inputs.
        rollouts: The episodes of all ranks.
        config: The settings that decide the frames.
        given_config: The settings as they were given, from which the first release made its digests.
        runner: A runner with `config`, to check the frames of the first release.
    """

    def __init__(
        self,
        path: Path,
        provenance: Provenance,
        rollouts: Sequence[Rollout],
        config: Config,
        given_config: Config,
        runner: EpisodeRunner,
    ) -> None:
        self.path, self._provenance, self._runner = path, provenance, runner
        self._rollouts = {layout.video_of(rollout.episode): rollout for rollout in rollouts}
        self._first_release_rules = digest_of_rules(given_config).encode()
        start = config.environment.start
        rules = digest_of([digest_of_rules(config), start != schema.Start() and plain(msgspec.to_builtins(start))])
        self.digests = {
            video: digest_of_parts(
                [
                    f"{rules} {provenance.scenes.get(episode.scene_id)} {seed}".encode(),
                    episode.fingerprint_bytes(),
                    repr(recording[:2]).encode() if recording else b"",
                ]
            )
            for video, (episode, seed, recording) in self._rollouts.items()
        }
        """Of all that each episode's frames depend on. It is in the receipt, so it outlives a lost provenance."""

    @contextmanager
    def claimed(self, selection: Selection, shard: Sequence[Rollout], resume: bool) -> Iterator[Path]:
        """Hold one rank's lock, once the folder is known to be new or to hold part of this same export.

        Yields:
            A scratch folder on the same disk, which is removed afterwards.

        Raises:
            OutputError: The folder holds something else, or is in use. Nothing in it has been changed.
        """
        rank, scratch = selection.rank, self.path / f".partial-{selection.rank}"
        with ExitStack() as held:
            with exclusively(self.path / ".lock", wait_s=_JOIN_WAIT_S):
                held.enter_context(exclusively(self.path / f".lock-{rank}"))
                self._join(selection, shard, resume)
                (self.path / layout.IMAGES).mkdir(exist_ok=True)
                self._errors_file(rank).unlink(missing_ok=True)
            shutil.rmtree(scratch, ignore_errors=True)
            held.callback(shutil.rmtree, scratch, ignore_errors=True)
            yield scratch

    def whole_receipt(self, episode: VLNEpisode) -> layout.Receipt | None:
        """The episode's receipt, if its folder is whole."""
        video = layout.video_of(episode)
        receipt = layout.read_receipt(self.path / video)
        is_whole = receipt and receipt.digest == self.digests[video] and layout.is_whole(self.path / video, receipt)
        return receipt if is_whole else None

    def note_errors(self, rank: int, errors: dict[int, str]) -> None:
        """Tell the other ranks which episodes ended in errors, by their index in the file."""
        if errors:
            write_json(self._errors_file(rank), errors)

    def errors(self) -> dict[int, str]:
        """The errors of all ranks."""
        parts = (_read_if_whole(path, dict[int, str]) for path in self.path.glob(f"{UNFINISHED}/errors-*.json"))
        return {index: error for part in parts for index, error in (part or {}).items()}

    def mark_finished(self) -> None:
        shutil.rmtree(self.path / UNFINISHED, ignore_errors=True)

    def _errors_file(self, rank: int) -> Path:
        return self.path / UNFINISHED / f"errors-{rank}.json"

    def _join(self, selection: Selection, shard: Sequence[Rollout], resume: bool) -> None:
        folder, videos = self.path, layout.stored_videos(self.path)
        stored, stored_plan = _read_if_whole(folder / PROVENANCE, Provenance), _read_if_whole(folder / _PLAN, _Plan)
        self._refuse_foreign(videos, stored)
        own_videos = videos if selection.world_size == 1 else videos & {layout.video_of(each.episode) for each in shard}
        if own_videos and not resume:
            raise OutputError(f"{folder} already holds an export; pass resume=true, or choose another output_dir")

        recordings = digest_of_parts(repr(each.recording).encode() for each in self._rollouts.values())
        plan = _Plan(f"{self._provenance.episodes} {recordings}", len(self._rollouts), selection.world_size)
        locks = {path.with_suffix("") for path in folder.glob(".lock-*")}
        others_are_running = any(map(_is_held, locks - {folder / f".lock-{selection.rank}"}))
        # A rank whose episodes were all left out has written nothing, and the others must still agree with it.
        has_ranks = others_are_running or (stored_plan and min(stored_plan.world_size, plan.world_size) > 1)
        if stored and (videos or has_ranks):
            self._refuse_differences(stored, videos, others_are_running)
        self._refuse_edited_annotations()
        if (stored, stored_plan) == (self._provenance, plan):
            return
        self._refuse_orphans(videos)
        outdated = self._check_receipts(videos, has_provenance=stored is not None)
        if has_ranks and stored_plan and stored_plan != plan:
            raise _ranks_disagree(folder, stored_plan, plan)

        for video, receipt in outdated.items():
            layout.replace_receipt(folder / video, msgspec.structs.replace(receipt, digest=self.digests[video]))
        if stored_plan != plan and not others_are_running:
            for leftover in (folder / UNFINISHED, *folder.glob(".partial-*")):
                shutil.rmtree(leftover, ignore_errors=True)
        write_json(folder / _PLAN, plan)
        write_json(folder / PROVENANCE, self._provenance)

    def _refuse_foreign(self, videos: set[str], stored: Provenance | None) -> None:
        folder = self.path
        signs = [folder / UNFINISHED, folder / layout.LEFT_OUT, *(folder / video / layout.RECEIPT for video in videos)]
        is_ours = "flown_by" in stored.settings.values if stored else any(map(Path.exists, signs))
        names = (layout.ANNOTATIONS, layout.SUMMARY, PROVENANCE, RUN)
        if not is_ours and (videos or any((folder / name).exists() for name in names)):
            raise OutputError(f"{folder} holds files that `satnav-gym export` did not write; choose another output_dir")

    def _refuse_differences(self, stored: Provenance, videos: set[str], others_are_running: bool) -> None:
        """Episodes may be added, and a scene with no frames on disk may be replaced, as when it was damaged."""
        drawn = {video.partition("/")[2].rpartition("_satnav_")[0] for video in videos}
        if differences := [
            each
            for each in stored.differences(self._provenance)
            if each.part != "episodes" and (each.scene_id is None or each.scene_id in drawn or others_are_running)
        ]:
            raise refusal(self.path, differences)

    def _refuse_orphans(self, videos: set[str]) -> None:
        if dropped := sorted(videos - self._rollouts.keys()):
            raise OutputError(
                f"{self.path} holds {len(dropped):,} episode(s) that this export would drop from its annotations, such "
                f"as {dropped[0]}. Give a dataset, filters, offset and limit that include them, or choose another "
                "output_dir"
            )

    def _refuse_edited_annotations(self) -> None:
        """Users reword and filter the annotations in place. The summary shows what was written there."""
        items = _read_if_whole(self.path / layout.ANNOTATIONS, list[dict[str, Any]])
        with suppress(FileNotFoundError, KeyError, msgspec.DecodeError, UnicodeDecodeError):
            lines = msgspec.json.Decoder(dict[str, Any]).decode_lines((self.path / layout.SUMMARY).read_bytes())
            for line in lines:
                del line["scene_id"], line["episode_id"]
            if items and lines and items != lines:
                raise OutputError(
                    f"{self.path / layout.ANNOTATIONS} has been edited, and would be replaced. Move it away first or, "
                    "to write conversations from it as it is, give only format=, chat= and output_dir="
                )

    def _check_receipts(self, videos: set[str], has_provenance: bool) -> dict[str, layout.Receipt]:
        """Raise if an episode on disk was made from other inputs. Returns the receipts of the first release."""
        scene_version = cache(_size_and_time)
        outdated, changed = {}, []
        for video in sorted(videos):
            episode, seed, recording = self._rollouts[video]
            receipt = layout.read_receipt(self.path / video)
            if receipt is None or receipt.digest == self.digests[video]:
                continue
            if receipt.split != episode.split:
                raise OutputError(
                    f"{self.path} holds an export of {receipt.split}, not {episode.split}; choose another output_dir"
                )
            parts = [self._first_release_rules, scene_version(episode.scene_path), episode.fingerprint_bytes()]
            is_first_release = receipt.checksum is None and seed is None and recording is None
            if is_first_release and (receipt.digest == digest_of_parts(parts) or self._is_drawn_alike(video, receipt)):
                outdated[video] = receipt
            else:
                changed.append(video)
        if changed:
            inputs = "another instruction, start, goal, route or recorded run"
            if not has_provenance:
                inputs = "other episodes, task settings or imagery"
            raise OutputError(
                f"{self.path} holds {len(changed):,} episode(s) made from {inputs}, such as {changed[0]}. "
                "Put that back, delete those folders to have them drawn again, or choose another output_dir"
            )
        return outdated

    def _is_drawn_alike(self, video: str, receipt: layout.Receipt) -> bool:
        """Whether the actions and the first and last frames come out the same, as when a scene was only copied."""
        runner, episode = self._runner, self._rollouts[video].episode
        with suppress(ExpertError, FileNotFoundError):
            if runner.expert_actions(episode) != receipt.taken:
                return False
            last = runner.frame()
            runner.reset(episode)
            frames = {0: runner.frame(), len(receipt.taken): last}
            return all(
                layout.encode(frame) == (self.path / video / layout.frame_name(step)).read_bytes()
                for step, frame in frames.items()
            )
        return False


def _ranks_disagree(folder: Path, stored: _Plan, plan: _Plan) -> OutputError:
    if stored.world_size != plan.world_size:
        what = f"world_size={stored.world_size}, and this one has {plan.world_size}"
    elif stored.episode_count != plan.episode_count:
        what = f"{stored.episode_count:,} episodes, and this one has {plan.episode_count:,}"
    else:
        what = "other episodes than this one"
    return OutputError(
        f"the ranks of the unfinished export in {folder} have {what}. Give every rank the same keys, or, once they "
        "have ended, finish it with one rank, resume=true and workers="
    )


def _read_if_whole(path: Path, kind: Any) -> Any:
    """A bookkeeping file's content, or None if it is missing or damaged. The receipts can replace any of them."""
    with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    return None


def _is_held(lock: Path) -> bool:
    with suppress(OutputError), exclusively(lock):
        return False
    return True


def _size_and_time(scene_path: str | None) -> bytes:
    """What stood for a scene's pixels in the receipts of the first release."""
    status = Path(scene_path).stat() if scene_path and Path(scene_path).exists() else None
    return f"{status.st_size} {status.st_mtime_ns}".encode() if status else b""
