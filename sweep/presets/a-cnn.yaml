# [A] Table 9: two CNNs on GA-segmented cartilage. It needs the extra `cnn`, and hours without a GPU.
study: classification
images: scans/           # the folders healthy/ and one for cartilage loss; `segsweep phantoms` draws some
region: whole
training_share: [0.4, 0.6, 0.8]
classifiers:             # add `weights: timm/resnet18.a1_in1k`, or a folder, to start from a pretrained network
  - {name: resnet18, input: cartilage, epochs: [5, 10, 20, 30, 50], rate: 1e-4}
  - {name: googlenet, input: cartilage, epochs: [5, 10, 20, 30, 50], rate: 1e-4}
