"""Reading photos, videos, sounds and folders of them."""
