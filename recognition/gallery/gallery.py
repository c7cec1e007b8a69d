"""An in-memory snapshot of the store, with the embeddings and models needed for matching."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress, islice

import numpy as np

from recognition.arrays import Bools, Floats, l2_normalize
from recognition.config import DEFAULT_CONFIG, PipelineConfig
from recognition.engines.model_pack import ModelPack
from recognition.engines.similarity import EmbeddingSpace, Nodes, SimilarityConfig
from recognition.errors import StoreError
from recognition.faces.alignment import FaceCrop
from recognition.faces.defects import load_built_in_defect_classifier
from recognition.fusion.mmibn import Mmibn
from recognition.gallery.serialization import deserialize_embeddings, read_crop, serialize_array
from recognition.gallery.settings import Settings
from recognition.gallery.speakers import SpeakerGallery
from recognition.gallery.store import Store
from recognition.graph.config import GraphConfig
from recognition.graph.nodes import Labels, Scores
from recognition.graph.online import OnlineGraph
from recognition.graph.person_nodes import PersonNodes, SampleWeighting
from recognition.parallel import map_threads
from recognition.people import Person, SampleKind
from recognition.progress import Progress, ignore_progress, track_progress
from recognition.tunables import STORED_TUNABLES, Stage, apply_tuning

_SAVE_BATCH_SIZE = 256  # embeddings per transaction, so that an interrupted upgrade can resume


@dataclass(slots=True, eq=False)
class Member:
    """An enrolled person with the embeddings of their N face samples."""

    person: Person
    embeddings: Floats  # (N, D), in the order of `person.samples`
    is_defective: Bools  # (N,)
    centroid: Floats = field(init=False)  # (D,) unit vector; excludes rejected samples
    nodes: PersonNodes | None = None  # built when the person is first shortlisted

    def __post_init__(self) -> None:
        self.centroid = l2_normalize(self.positive_embeddings.sum(axis=0))

    @property
    def is_rejected(self) -> Bools:
        """The (N,) mask of the samples that were rejected as another person's face."""
        return np.array(
            [sample.kind == SampleKind.REJECTED for sample in self.person.samples], bool
        )

    @property
    def positive_embeddings(self) -> Floats:
        """The embeddings of the samples that are not rejected."""
        return self.embeddings[~self.is_rejected]

    def exclude_samples(self, sample_ids: Container[int]) -> Member:
        """Return this member without the samples in `sample_ids`."""
        keep_mask = np.array([sample.id not in sample_ids for sample in self.person.samples], bool)
        if keep_mask.all():
            return self
        person = replace(self.person, samples=tuple(compress(self.person.samples, keep_mask)))
        return Member(person, self.embeddings[keep_mask], self.is_defective[keep_mask])

    def find_batch_samples(self, min_batch_size: int) -> Bools:
        """Return the (N,) mask of the samples enrolled in a batch of `min_batch_size` or more.

        The user did not confirm such samples individually.
        """
        batches = [(sample.kind, sample.created) for sample in self.person.samples]
        sizes = Counter(batch for batch in batches if batch[0] == SampleKind.ENROLLED)
        return np.array([sizes[batch] >= min_batch_size for batch in batches], bool)


class Gallery:
    """An immutable snapshot of the store, for one model pack and one set of settings."""

    def __init__(
        self,
        members: Sequence[Member],
        model_pack: ModelPack,
        settings: Settings,
        config: PipelineConfig,
        store: Store,
        previous: Gallery | None,
    ) -> None:
        self.members = {member.person.id: member for member in members}
        self.model_pack = model_pack
        self.settings = settings
        self.config = config
        self._store = store
        self.generation: int = previous.generation + 1 if previous else 0
        people = [member.person for member in members]
        self.network: Mmibn = Mmibn(
            people,
            settings.get_parameters(config.network),
            previous.network if previous else None,
            lambda person_id: self.get_person_nodes(person_id).relaxable_margin,
        )
        self.speakers: SpeakerGallery = SpeakerGallery(
            people, store, config.speech, previous.speakers if previous else None
        )
        members_with_faces = [member for member in members if member.person.face_samples]
        dimension = model_pack.space.negatives.vectors.shape[1]
        centroids = np.array([member.centroid for member in members_with_faces], np.float32)
        self.labels = Labels(
            [member.person.id for member in members_with_faces],
            centroids.reshape(-1, dimension),
            self._list_person_nodes,
            model_pack.space,
            config.graph,
        )
        self._graph = OnlineGraph(self.labels)  # recent faces are never added to it

    @classmethod
    def load(
        cls,
        store: Store,
        model_pack: ModelPack,
        settings: Settings,
        config: PipelineConfig,
        previous: Gallery | None = None,
        progress: Progress = ignore_progress,
        save_embeddings: bool = True,
    ) -> Gallery:
        """Read `store`, reusing the members of `previous` that have not changed.

        Pass `save_embeddings=False` for a temporary `model_pack`, so that recomputed embeddings do
        not replace the stored ones.
        """
        is_reusable = previous and previous.model_pack is model_pack and previous.config == config
        members = dict(previous.members) if previous and is_reusable else {}
        people = store.list_people()
        stale_people = [
            person
            for person in people
            if person.id not in members or members[person.id].person is not person
        ]
        sample_ids = [sample.id for person in stale_people for sample in person.samples]
        embeddings, defective_ids = load_embeddings(
            store, model_pack, sample_ids, progress, save=save_embeddings
        )
        dimension = model_pack.space.negatives.vectors.shape[1]
        for person in stale_people:
            vectors = np.array([embeddings[sample.id] for sample in person.samples], np.float32)
            is_defective = np.array([sample.id in defective_ids for sample in person.samples], bool)
            members[person.id] = Member(person, vectors.reshape(-1, dimension), is_defective)
        return cls(
            members=[members[person.id] for person in people],
            model_pack=model_pack,
            settings=settings,
            config=config,
            store=store,
            previous=previous,
        )

    def with_settings(
        self, settings: Settings, excluded_sample_ids: Container[int] = ()
    ) -> Gallery:
        """Return the same people under `settings`, without the `excluded_sample_ids`."""
        members = [member.exclude_samples(excluded_sample_ids) for member in self.members.values()]
        config = apply_tuning(self.config, settings.tuning, is_network=False)
        if (config.similarity, config.graph) != (self.config.similarity, self.config.graph):
            members = [replace(member, nodes=None) for member in members]
        model_pack = configure_pack(self.model_pack, config.similarity)
        return Gallery(members, model_pack, settings, config, self._store, previous=self)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for galleries that give a stream the same face scores."""
        sample_ids = [
            (person_id, [sample.id for sample in member.person.samples])
            for person_id, member in self.members.items()
        ]
        graph_changes = [
            (name, tunable.get_value(self.config))
            for name, tunable in STORED_TUNABLES.items()
            if tunable.stage is Stage.GRAPH
            and tunable.get_value(self.config) != tunable.get_value(DEFAULT_CONFIG)
        ]
        key = (self.model_pack.id, self.settings.online_graph, sample_ids, *graph_changes)
        return hashlib.sha256(repr(key).encode()).hexdigest()[:16]

    def get_person_nodes(self, person_id: str) -> PersonNodes:
        """Return the graph nodes of a person. They are built on first use."""
        return self._list_person_nodes([person_id])[0]

    def score_faces(self, faces: Sequence[Nodes]) -> list[Scores]:
        """Return log likelihood ratios for the `faces` of one image, from stored samples only."""
        return self._graph.compute_scores(self._graph.attach(Nodes.join(faces))) if faces else []

    def get_name(self, person_id: str) -> str:
        """Return the name of the person with `person_id`."""
        return self.members[person_id].person.name

    def _list_person_nodes(self, person_ids: Sequence[str]) -> list[PersonNodes]:
        members = [self.members[person_id] for person_id in person_ids]
        if unbuilt_members := [member for member in members if member.nodes is None]:
            _build_nodes(unbuilt_members, self.model_pack.space, self.config.graph)
        return [member.nodes for member in members if member.nodes]


def _build_nodes(members: Sequence[Member], space: EmbeddingSpace, config: GraphConfig) -> None:
    """Set the `nodes` of `members`, in one pass over the negatives, which is most of the cost."""
    weightings = []
    vectors = []
    for member in members:
        is_positive = ~member.is_rejected
        weighting = SampleWeighting.compute(
            member.embeddings[is_positive],
            space,
            config,
            is_batch_sample=member.find_batch_samples(config.min_batch_size)[is_positive],
            is_defective=member.is_defective[is_positive],
        )
        weightings.append(weighting)
        vectors += [member.embeddings, l2_normalize(weighting.means)]
    nodes = space.create_nodes(np.concatenate(vectors))
    rows = np.split(np.arange(len(nodes)), np.cumsum([len(part) for part in vectors[:-1]]))
    for member, weighting, sample_rows, template_rows in zip(
        members, weightings, rows[::2], rows[1::2], strict=True
    ):
        is_rejected = member.is_rejected
        correlation = space.calibration.compute_sample_correlation(weighting.means)
        member.nodes = PersonNodes.from_weighting(
            weighting,
            samples=nodes[sample_rows[~is_rejected]],
            templates=replace(nodes[template_rows], sample_correlation=correlation),
            rejected=nodes[sample_rows[is_rejected]],
            space=space,
            config=config,
        )


def configure_pack(model_pack: ModelPack, config: SimilarityConfig) -> ModelPack:
    """Return `model_pack` with its embedding space under `config`."""
    if model_pack.space.config == config:
        return model_pack
    return replace(model_pack, space=model_pack.space.with_config(config))


def analyze_crop(model_pack: ModelPack, crop: FaceCrop) -> tuple[Floats, bool]:
    """Return the (D,) embedding of a sample's `crop`, and whether it is defective."""
    embedding = model_pack.engine.embed_crop(crop).embedding
    return embedding, bool(load_built_in_defect_classifier().classify_crop(crop).likely_defect)


def load_embeddings(
    store: Store,
    model_pack: ModelPack,
    sample_ids: list[int],
    progress: Progress,
    save: bool = True,
) -> tuple[dict[int, Floats], set[int]]:
    """Return the (D,) embeddings of `sample_ids` by id, and the ids of the defective samples.

    An embedding that is corrupt or from another model pack is recomputed and, if `save`, stored.
    """
    stored = store.read_embeddings(sample_ids, model_pack.id)
    blobs = {sample_id: blob for sample_id, (blob, _) in stored.items()}
    embeddings = deserialize_embeddings(blobs, model_pack)
    defective_ids = {sample_id for sample_id in embeddings if stored[sample_id][1]}

    missing_ids = [sample_id for sample_id in sample_ids if sample_id not in embeddings]
    if not missing_ids:
        return embeddings, defective_ids

    tracked_ids = track_progress(missing_ids, "Describing everyone", progress)
    crops = (read_crop(store, sample_id) for sample_id in tracked_ids)
    results = zip(missing_ids, map_threads(partial(analyze_crop, model_pack), crops), strict=True)
    while batch := list(islice(results, _SAVE_BATCH_SIZE)):
        rows = {}
        for sample_id, (embedding, is_defective) in batch:
            embeddings[sample_id] = embedding
            rows[sample_id] = (serialize_array(embedding), is_defective)
            if is_defective:
                defective_ids.add(sample_id)
        if save:
            with contextlib.suppress(StoreError):  # a read-only gallery remains usable
                store.save_embeddings(rows, model_pack.id)
    return embeddings, defective_ids
