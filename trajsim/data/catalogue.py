"""The public datasets: who made them, on what terms, and where a pinned copy of each is."""

from typing import NamedTuple

GITHUB = "https://github.com"


class Copy(NamedTuple):
    """One folder of a git repository at one commit, whose hash vouches for every file."""

    repository: str
    commit: str
    folders: tuple[str, ...]  # whose contents are merged
    into: str = ""  # within the dataset's folder
    only: tuple[str, ...] = ("**",)  # patterns within those folders


class Entry(NamedTuple):
    """A public dataset: its description, its terms, and the copies that it is fetched from."""

    about: str
    credit: str
    licence: str
    used_by: str  # the scenario or benchmark that reads it
    published: tuple[str, ...]  # how the SHA-256 of each benchmark's files begins
    copies: tuple[Copy, ...]
    caveat: str = ""  # `{folder}` stands for the dataset's


_OPENTRAJ = ("crowdbotp/OpenTraj", "97ec1d5e1b579f26febeaa9083705952deac338a")
_STANFORD = "Robicquet, Sadeghian, Alahi and Savarese"

CATALOGUE = {
    "trajair": Entry(
        "aircraft at Pittsburgh-Butler airport",
        "Patrikar, Moon, Oh and Scherer",
        "CC BY 4.0",
        used_by="airspace",
        published=("c43e187b41deeabf",),
        copies=(
            Copy(
                "cocorock/GMM-and-GMR",
                "8e44d6f68c74dd24bc31443e6ad7bc83e74cb3f8",
                ("TaskParameterizedGaussianMixtureModels/examples/data/7days1",),
                into="7days1",
            ),
        ),
        caveat="The public copy holds one week, and the published figures use three. For more, "
        "unpack 7days2 and 7days4 from the official archive (DOI 10.1184/R1/14866251.v1) into "
        "{folder}, beside 7days1.",
    ),
    "sdd": Entry(
        "three roundabouts and a campus, from the Stanford Drone Dataset",
        f"{_STANFORD}; scales by OpenTraj",
        "CC BY-NC-SA 3.0 (non-commercial); the masks state none",
        used_by="roundabout",
        published=(
            "914cdc3bef495c5a",
            "779783fd1b7d4a98",
            "42bf8adf7195dad0",
            "ba37930a7ae92daf",
            "90eb6a9fd0a81093",
        ),
        copies=(
            Copy(
                "Yutasq/Multi-Class-Social-STGCNN",
                "c3480c1ea03cd0253f79113bcce51108c357c535",
                ("trainingData/stanfordProcessed",),
                into="labelled",
            ),
            # An original is read in place of its labelled copy, so only the figures' are taken.
            Copy(
                *_OPENTRAJ,
                ("datasets/SDD",),
                into="raw",
                only=(
                    "estimated_scales.yaml",
                    "deathCircle/video[24]/annotations.txt",
                    "gates/video[245678]/annotations.txt",
                    "hyang/video[789]/annotations.txt",
                    "little/video0/annotations.txt",
                    "nexus/video[345]/annotations.txt",
                    "quad/video[0123]/annotations.txt",
                    "*/video[0-9]/reference.jpg",
                ),
            ),
            Copy(
                "realcrane/Human-Trajectory-Prediction-via-Neural-Social-Physics",
                "8e94386dd47af3ea63d36944380d6574d4d8a147",
                ("data/SDD/train_masks", "data/SDD/test_masks"),
                into="masks",
            ),
        ),
    ),
    "nba-plays": Entry(
        "3,723 scoring plays of the 2015-16 NBA season",
        "STATS SportVU, cut by the SocialVAE authors",
        "none stated",
        used_by="court",
        published=("f82ed76541fe9030",),
        copies=(
            Copy(
                "xupei0610/SocialVAE",
                "eb23cbae562bac2c2dcf0d81529e6ab2ac280962",
                ("data/nba/score",),
            ),
        ),
    ),
    "trajnet-sdd": Entry(
        "TrajNet's 31 files of the Stanford Drone Dataset",
        _STANFORD,
        "CC BY-NC-SA 3.0 (non-commercial)",
        used_by="trajnet-sdd",
        published=("44deac556ffad760",),
        copies=(Copy(*_OPENTRAJ, ("datasets/TrajNet/Train/stanford",)),),
    ),
    "encounters": Entry(
        "people who meet a robot (NavWareSet) or a golf cart (CITR)",
        "the NavWareSet authors; Yang, Li, Redmill and Özgüner",
        "none stated",
        used_by="encounters",
        published=("6b80765c8b52d8cf",),
        copies=(
            Copy(
                "anr-navware/NavWareSet-Quant",
                "3c10aa8b43dfc8588fafc465b62ee21a45c03d6a",
                ("selected_tracks",),
                into="navwareset",
            ),
            Copy(
                "dongfang-steven-yang/vci-dataset-citr",
                "b6a980628f48e7c80c748c3e333979ca3a6b0301",
                ("data/trajectories_filtered",),
                into="citr",
            ),
        ),
    ),
    "eth-ucy": Entry(
        "pedestrians, in the usual eight files of ETH and UCY",
        "Pellegrini et al.; Lerner et al.",
        "none stated",
        used_by="eth-ucy-eth",
        published=("bf68c57a55a1f1d3",),
        copies=(
            Copy(
                "StanfordASL/Trajectron-plus-plus",
                "1031c7bd1a444273af378c1ec1dcca907ba59830",
                ("experiments/pedestrians/raw/raw/all_data",),
            ),
        ),
    ),
}
